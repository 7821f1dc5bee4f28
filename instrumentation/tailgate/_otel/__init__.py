"""Shares spans with the application's own OpenTelemetry."""
