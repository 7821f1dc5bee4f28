"""What requests are sent to: an HTTP endpoint or a Python function."""
