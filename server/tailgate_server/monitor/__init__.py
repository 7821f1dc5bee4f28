"""Evaluates a running server's budgets, sends alerts and offers metrics."""
