"""Model calls: when their tokens came, and what their servers report."""
