"""Single values made fit to store: valid Unicode, valid JSON, and within the limits."""

import base64
import math
import re
from typing import Any

import orjson

from tailgate_collector.decode.limits import (
    CUT_MARK,
    MAX_ATTRIBUTE_BYTES,
    MAX_NAME_BYTES,
    MAX_NESTING,
    TOO_DEEP_MARK,
)

Attributes = dict[str, Any]

_SURROGATE = re.compile("[\ud800-\udfff]")


def text(value: str, limit: int) -> str:
    """`value` without lone surrogates, cut and marked if it is over `limit` bytes."""
    if value.isascii() and len(value) <= limit:
        return value
    value = _SURROGATE.sub("\ufffd", value[: limit + 1])
    encoded = value.encode()
    if len(encoded) <= limit:
        return value
    return encoded[:limit].decode(errors="ignore") + CUT_MARK


def from_utf8(value: bytes, limit: int) -> str:
    return text(value[: limit + 4].decode(errors="replace"), limit)


def from_bytes(value: bytes) -> str:
    return text(base64.b64encode(value[:MAX_ATTRIBUTE_BYTES]).decode(), MAX_ATTRIBUTE_BYTES)


def double(value: float) -> float | str:
    """JSON has no NaN or infinity, so these become the strings that OTLP JSON uses."""
    if math.isfinite(value):
        return value
    return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"


def integer(value: int) -> int | str:
    return value if -(2**63) <= value < 2**63 else text(str(value), MAX_ATTRIBUTE_BYTES)


def plain(value: Any, depth: int = 0) -> Any:
    """Any parsed JSON value as an attribute's value."""
    if isinstance(value, str):
        return text(value, MAX_ATTRIBUTE_BYTES)
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int):
        return integer(value)
    if isinstance(value, float):
        return double(value)
    if depth >= MAX_NESTING:
        return TOO_DEEP_MARK
    if isinstance(value, list):
        return bounded([plain(item, depth + 1) for item in value])
    return bounded({text(k, MAX_NAME_BYTES): plain(v, depth + 1) for k, v in value.items()})


def bounded(nested: list[Any] | Attributes) -> Any:
    """An array or map, or its JSON as cut text if that is over the limit."""
    encoded = orjson.dumps(nested)
    if len(encoded) <= MAX_ATTRIBUTE_BYTES:
        return nested
    return from_utf8(encoded, MAX_ATTRIBUTE_BYTES)


def put(attributes: Attributes, key: str, value: Any) -> None:
    """Of a repeated key, only the last entry stays, in its own place."""
    if len(key) > MAX_NAME_BYTES or not key.isascii():  # spares most attributes a call
        key = text(key, MAX_NAME_BYTES)
    if key in attributes:
        del attributes[key]
    attributes[key] = value


def to_json(value: Any) -> str:
    return orjson.dumps(value).decode()
