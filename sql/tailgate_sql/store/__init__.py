"""Writes to a store."""
