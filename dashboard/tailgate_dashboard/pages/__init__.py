"""One module for each page, with a `show(visit)` that reads from top to bottom."""
