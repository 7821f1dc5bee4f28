"""Notes on, and questions about, the request that is running."""

import math
from collections.abc import Mapping

from tailgate import attributes as names
from tailgate._core.context import OWN_SPAN, REQUEST, current
from tailgate._settings.log import warn_once


def tag(attributes: Mapping[str, object] | None = None, /, **more: object) -> None:
    """Set attributes on the innermost action, step or model call. Outside one, do nothing."""
    span = current().get(OWN_SPAN)
    if span is None:
        return
    if attributes is not None:
        if hasattr(attributes, "items"):
            span.set_attributes(attributes)
        else:
            warn_once('tag() takes a mapping or keywords, as in tag({"cache.hit": True})')
    if more:
        span.set_attributes(more)


def first_token() -> None:
    """Mark now as when the user saw the first token. Only a request's first mark counts."""
    request = current().get(REQUEST)
    while request is not None:
        request.mark_moment(names.FIRST_TOKEN_MS)
        request = request.enclosing


def remaining() -> float:
    """Seconds left of the action's tightest budget: 0 once spent, inf if none."""
    request = current().get(REQUEST)
    return math.inf if request is None else max(0.0, float(request.remaining_ns()) / 1e9)
