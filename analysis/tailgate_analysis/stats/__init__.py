"""Percentiles, intervals and change points. It takes arrays, and knows nothing of traces."""
