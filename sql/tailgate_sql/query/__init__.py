"""Runs read-only SQL within limits, on the file or through its server."""
