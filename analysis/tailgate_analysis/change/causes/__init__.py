"""Which steps a change lies in, and why they take longer."""
