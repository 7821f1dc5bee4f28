"""The load generator. `running.run(Plan(...))` sends one run and stores it."""
