"""Listening on ports, and deciding which HTTP requests are let in."""
