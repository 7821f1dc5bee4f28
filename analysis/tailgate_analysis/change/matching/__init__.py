"""Like with like: the same hours, the same mix of traffic, or step by step."""
