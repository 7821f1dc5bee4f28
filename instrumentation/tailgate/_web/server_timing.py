"""The Server-Timing header, which a browser shows in its network panel."""

import re
from collections.abc import Iterable

from tailgate import attributes as names
from tailgate._core.span import Span

_NOT_TOKEN = re.compile(r"[^A-Za-z0-9_.-]")
_MAX_STEPS = 20
_MAX_NAME = 64


def server_timing(spans: Iterable[Span], total_ms: float) -> str:
    """The longest steps in the order they began. Calls that overlap count once."""
    wall_ns: dict[str, int] = {}
    reached: dict[str, int] = {}
    for span in sorted(spans, key=lambda span: span.start_ns):
        if names.STEP in span.spec.attributes or names.MODEL_CALL in span.spec.attributes:
            name = _NOT_TOKEN.sub("_", span.spec.name[:_MAX_NAME])
            start = max(span.start_ns, reached.get(name, 0))
            reached[name] = max(span.end_ns, start)
            wall_ns[name] = wall_ns.get(name, 0) + reached[name] - start
    longest = sorted(wall_ns, key=lambda name: -wall_ns[name])[:_MAX_STEPS]
    steps = [f"{name};dur={ns / 1e6:.1f}" for name, ns in wall_ns.items() if name in longest]
    return ", ".join([*steps, f"total;dur={total_ms:.1f}"])
