"""OTLP JSON's attribute lists as plain values."""

import base64
from typing import Any

from tailgate_collector.decode import values
from tailgate_collector.decode.limits import MAX_ATTRIBUTE_BYTES, MAX_NESTING, TOO_DEEP_MARK
from tailgate_collector.decode.rows import as_list, as_object, as_text
from tailgate_collector.decode.validity import BadSpan


def attributes(entries: Any, depth: int = 0) -> values.Attributes:
    members: values.Attributes = {}
    for listed in as_list(entries):
        entry = as_object(listed)
        values.put(members, as_text(entry.get("key")), _value(entry.get("value"), depth))
    return members


def _value(any_value: Any, depth: int) -> Any:
    """A value that is not of the type it claims is kept as written."""
    if not isinstance(any_value, dict):
        return values.plain(any_value, depth)
    if isinstance(text := any_value.get("stringValue"), str):
        return values.text(text, MAX_ATTRIBUTE_BYTES)
    for kind, written in any_value.items():
        if written is not None and kind in _KINDS:
            try:
                return _typed(_KINDS[kind], written, depth)
            except (BadSpan, TypeError, ValueError, OverflowError):
                return values.plain(written, depth)
    return None


def _typed(kind: str, written: Any, depth: int) -> Any:
    if kind == "int" and isinstance(written, str):
        return values.integer(int(written))
    if kind == "bool" and written in ("true", "false"):
        return written == "true"
    if kind == "double":
        return values.double(float(written))
    if kind == "bytes":
        return values.from_bytes(base64.b64decode(as_text(written) + "==", altchars=b"-_"))
    if kind not in ("array", "kvlist"):
        return values.plain(written, depth)
    if depth >= MAX_NESTING:
        return TOO_DEEP_MARK
    items = as_list(as_object(written).get("values"))
    if kind == "array":
        return values.bounded([_value(item, depth + 1) for item in items])
    return values.bounded(attributes(items, depth + 1))


_KINDS = {
    kind + suffix: kind
    for kind in ("string", "bool", "int", "double", "array", "kvlist", "bytes")
    for suffix in ("Value", "_value")
}
