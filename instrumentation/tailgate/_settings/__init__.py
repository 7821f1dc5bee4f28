"""Budgets as they are written in code and in a file, and warnings about them."""
