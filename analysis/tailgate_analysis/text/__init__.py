"""Numbers, times and tables as people type and read them."""
