"""From an acknowledged request, through the journal, into the store."""
