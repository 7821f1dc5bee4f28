"""Predicts a percentile after a change, by replaying recorded requests with it."""
