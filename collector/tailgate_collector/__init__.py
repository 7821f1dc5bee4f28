"""Receives or reads spans, attributes their time, and writes the facts to a store."""
