"""Whether each budget holds."""
