"""Whether a change may ship."""
