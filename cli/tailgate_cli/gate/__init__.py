"""The gate, as `check`, `run` and the pytest fixture offer it."""
