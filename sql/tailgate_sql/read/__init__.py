"""The reader: every read that Tailgate itself makes of a store."""
