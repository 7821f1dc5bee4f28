"""Spans as OTLP protobuf.

Written directly, so that the constant parts of a span are encoded once, and so that the SDK
neither imports protobuf nor pins the host's version of it: benchmarks/sdk_overhead.py compares
its cost with the stock exporter's. Field numbers are those of
opentelemetry/proto/trace/v1/trace.proto.
"""

import struct
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from opentelemetry import trace as otel

from tailgate._core.span import Event, Span, Spec, plain_value
from tailgate._core.state import MAX_WIRE_TEXT

_fixed64 = struct.Struct("<BQ").pack
_double = struct.Struct("<Bd").pack
_times = struct.Struct("<BQBQ").pack
_ids = struct.Struct(">HQHQ").pack
_root_id = struct.Struct(">HQ").pack
_SPAN_ID, _PARENT_ID = 0x1208, 0x2208  # the tag and length of fields 2 and 4
_REMOTE_PARENT_FLAGS = b"\x85\x01" + struct.pack("<I", 0x301)
_SMALL = [bytes([number]) for number in range(128)]


def encode_span(span: Span) -> bytes:
    """One `spans` entry of a ScopeSpans message."""
    trace, spec, tags = span.trace, span.spec, span.tags
    if not trace.wire:
        trace.wire = _field(1, trace.id.to_bytes(16)) + _text(3, trace.state.to_header())
    if not spec.wire:
        spec.wire = _heading(spec) + _attributes(9, spec.attributes)
    if not tags:
        described = spec.wire
    elif tags.keys().isdisjoint(spec.attributes):
        described = spec.wire + _attributes(9, tags)
    else:
        described = _heading(spec) + _attributes(9, span.all_attributes())
    if not span.plain:
        described += _outcome(span)
    if parent := span.parent_id:
        ids = _ids(_SPAN_ID, span.span_id, _PARENT_ID, parent)
        if parent == trace.remote_parent:
            ids += _REMOTE_PARENT_FLAGS
    else:
        ids = _root_id(_SPAN_ID, span.span_id)
    times = _times(0x39, trace.epoch_ns + span.start_ns, 0x41, trace.epoch_ns + span.end_ns)
    size = len(trace.wire) + len(ids) + len(times) + len(described)
    prefix = _SMALL[size] if size < 128 else _varint(size)
    return b"".join((b"\x12", prefix, trace.wire, ids, times, described))


def encode_request(resource: Mapping[str, Any], scopes: Mapping[str, Iterable[bytes]]) -> bytes:
    """An ExportTraceServiceRequest, from encoded spans by the name of their scope."""
    parts = [_field(1, _attributes(1, resource))]
    for scope, spans in scopes.items():
        parts.append(_field(2, _field(1, _text(1, scope)) + b"".join(spans)))
    return _field(1, b"".join(parts))


def rejected_spans(response: bytes) -> int:
    """`partial_success.rejected_spans` of an ExportTraceServiceResponse."""
    if response[:1] != b"\x0a":
        return 0
    _, position = _read_varint(response, 1)
    return _read_varint(response, position + 1)[0] if response[position:][:1] == b"\x08" else 0


def _heading(spec: Spec) -> bytes:
    return _text(5, spec.name) + bytes((0x30, spec.kind.value + 1))


def _outcome(span: Span) -> bytes:
    parts = [*map(_event, span.events), *map(_link, span.links)]
    if status := span.status:
        code = bytes((0x18, status.status_code.value))
        parts.append(_field(15, _text(2, status.description or "") + code))
    return b"".join(parts)


def _event(event: Event) -> bytes:
    name, time_ns, attributes = event
    return _field(11, _fixed64(0x09, time_ns) + _text(2, name) + _attributes(3, attributes))


def _link(link: otel.Link) -> bytes:
    context = link.context
    ids = _field(1, context.trace_id.to_bytes(16)) + _field(2, context.span_id.to_bytes(8))
    return _field(13, ids + _attributes(4, link.attributes or {}))


def _attributes(number: int, attributes: Mapping[str, Any]) -> bytes:
    parts = []
    for key, value in attributes.items():
        kind = type(value)
        if kind is float:
            parts.append(_float_prefix(number, key) + _double(0x21, value))
        elif kind is bool or kind is int or (kind is str and len(value) < 100):
            parts.append(_common_attribute(number, key, value))
        else:
            parts.append(_attribute(number, key, value))
    return b"".join(parts)


def _attribute(number: int, key: str, value: Any) -> bytes:
    return _field(number, _text(1, key) + _field(2, _value(plain_value(value, 0, MAX_WIRE_TEXT))))


_common_attribute = lru_cache(maxsize=4096, typed=True)(_attribute)


@lru_cache(maxsize=1024)
def _float_prefix(number: int, key: str) -> bytes:
    return _attribute(number, key, 0.0)[:-9]


def _value(value: Any) -> bytes:
    if isinstance(value, bool):
        return bytes((0x10, value))
    if isinstance(value, int):
        return b"\x18" + _varint(value % 2**64)
    if isinstance(value, float):
        return _double(0x21, value)
    if isinstance(value, tuple):
        return _field(5, b"".join(_field(1, _value(item)) for item in value))
    if isinstance(value, bytes):
        return _field(7, value)
    return _field(1, value.encode(errors="replace"))


def _text(number: int, text: str) -> bytes:
    return _field(number, str(text).encode(errors="replace")) if text else b""


def _field(number: int, payload: bytes) -> bytes:
    return _SMALL[number << 3 | 2] + _varint(len(payload)) + payload


def _varint(number: int) -> bytes:
    if number < 128:
        return _SMALL[number]
    encoded = bytearray()
    while number > 127:
        encoded.append(number & 127 | 128)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def _read_varint(data: bytes, position: int) -> tuple[int, int]:
    number = 0
    for index, byte in enumerate(data[position : position + 10]):
        number |= (byte & 127) << 7 * index
        if byte < 128:
            return number, position + index + 1
    return 0, len(data)
