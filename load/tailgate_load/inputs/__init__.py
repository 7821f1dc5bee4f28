"""What a user supplies for a run: arrival times, bodies, variants and functions."""
