"""Who is sending spans, and what is wrong with the collector."""
