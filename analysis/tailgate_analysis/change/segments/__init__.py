"""Where a change lies: in the mix of traffic, or within one segment of it."""
