"""OTLP requests in, the span table out."""
