"""Spans, and the ways to open one: actions, steps, queues and streams."""
