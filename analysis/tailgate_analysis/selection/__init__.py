"""Which requests a question is about, and those requests as arrays."""
