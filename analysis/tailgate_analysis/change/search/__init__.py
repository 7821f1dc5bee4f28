"""Finds regressions unaided."""
