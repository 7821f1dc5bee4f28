"""The store: its schema, the writer, and clients that query it."""
