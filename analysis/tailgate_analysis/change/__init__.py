"""What changed between two sets of requests, why, and since when."""
