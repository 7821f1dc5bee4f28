"""Watches a running server: looks at its budgets, sends alerts and offers metrics."""
