"""Retention and rebuilds, which run between writes."""
