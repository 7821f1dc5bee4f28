"""Middleware that makes each route an action."""
