"""Where spans go, and the thread that sends them."""
