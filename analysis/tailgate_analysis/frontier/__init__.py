"""Variants of an action side by side: latency against quality and cost, and which to choose."""
