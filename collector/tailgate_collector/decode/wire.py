"""OTLP's messages, described so that ptars can turn them into Arrow.

Arrow has no recursive types, so nested attribute values stay serialised. Text is read as bytes,
so that one invalid character does not cost a request. Whatever tends to repeat stays serialised
too, to be decoded once for each distinct value.
"""

from typing import Any

import ptars
import pyarrow as pa
import pyarrow.compute as pc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError as ProtobufError

from tailgate_collector.decode.errors import DecodeError, at_most
from tailgate_collector.decode.limits import (
    MAX_ATTRIBUTES,
    MAX_EVENTS,
    MAX_REPEATED_BYTES,
    MAX_SPANS,
)

# Field name: (number, type). A "*" marks a repeated field.
_MESSAGES = {
    "Request": {"resources": (1, "*ResourceSpans")},
    "ResourceSpans": {"resource": (1, "Resource"), "scopes": (2, "*ScopeSpans")},
    "Resource": {"attributes": (1, "*KeyValue")},
    "ScopeSpans": {"scope": (1, "Scope"), "spans": (2, "*Span")},
    "Scope": {"name": (1, "bytes")},
    "Span": {
        "trace_id": (1, "bytes"),
        "span_id": (2, "bytes"),
        "trace_state": (3, "bytes"),
        "parent_id": (4, "bytes"),
        "name": (5, "bytes"),
        "kind": (6, "int32"),
        "start_ns": (7, "fixed64"),
        "end_ns": (8, "fixed64"),
        "attributes": (9, "*KeyValue"),
        "events": (11, "*Event"),
        "dropped_events": (12, "uint32"),
        "links": (13, "*Link"),
        "status": (15, "Status"),
    },
    "Status": {"message": (2, "bytes"), "code": (3, "int32")},
    "Event": {"time_ns": (1, "fixed64"), "name": (2, "bytes"), "attributes": (3, "*KeyValue")},
    "Link": {"trace_id": (1, "bytes"), "span_id": (2, "bytes"), "attributes": (4, "*KeyValue")},
    "KeyValue": {"key": (1, "bytes"), "value": (2, "AnyValue")},
    "AnyValue": {
        "string": (1, "bytes"),
        "bool": (2, "bool"),
        "int": (3, "int64"),
        "double": (4, "double"),
        "array": (5, "bytes"),
        "map": (6, "bytes"),
        "bytes": (7, "bytes"),
    },
    "Array": {"values": (1, "*AnyValue")},
    "Map": {"values": (1, "*KeyValue")},
}
_NOT_OTLP = "not valid OTLP protobuf; send an ExportTraceServiceRequest"
_LEFT_SERIALISED = frozenset({"Resource", "Scope", "Event", "Link", "KeyValue"})


def _describe(left_serialised: frozenset[str], *, repeats: bool = True) -> Any:
    field_types: Any = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="otlp.proto", package="otlp", syntax="proto3")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for name, (number, declared) in fields.items():
            kind = declared.lstrip("*")
            kind = "bytes" if kind in left_serialised else kind
            field = message.field.add(name=name, number=number, label=field_types.LABEL_OPTIONAL)
            if repeats and declared.startswith("*"):
                field.label = field_types.LABEL_REPEATED
            if kind in _MESSAGES:
                field.type, field.type_name = field_types.TYPE_MESSAGE, f".otlp.{kind}"
            else:
                field.type = getattr(field_types, f"TYPE_{kind.upper()}")
        if message_name == "AnyValue":
            message.oneof_decl.add(name="kind")
            for field in message.field:
                field.oneof_index = 0
    return descriptor_pool.DescriptorPool().AddSerializedFile(file.SerializeToString())


_whole = _describe(frozenset())
_shallow = _describe(_LEFT_SERIALISED)
_CLASSES = {
    name: message_factory.GetMessageClass(message)
    for name, message in _whole.message_types_by_name.items()
}
_pool = ptars.HandlerPool([_shallow])
_HANDLERS = {
    name: _pool.get_for_message(_shallow.message_types_by_name[name])
    for name in ("Request", *_LEFT_SERIALISED)
}


def _outline(last: str) -> Any:
    file = _describe(_LEFT_SERIALISED | {last})
    return ptars.HandlerPool([file]).get_for_message(file.message_types_by_name["Request"])


# Each goes one level deeper, to count that level before it takes memory.
_OUTLINES = {
    "resources": _outline("ResourceSpans"),
    "scopes": _outline("ScopeSpans"),
    "spans": _outline("Span"),
}
_TOO_SHORT_FOR_LIMITS = 256 * 1024
# Without repeated fields, each item overwrites the last: all are checked, and none piles up.
_CHECKER = message_factory.GetMessageClass(
    _describe(frozenset(), repeats=False).message_types_by_name["Request"]
)


def message(name: str, serialised: bytes) -> Any:
    return _parse(_CLASSES[name], serialised)


def _parse(message_class: Any, serialised: bytes) -> Any:
    try:
        return message_class.FromString(serialised)
    except ProtobufError:
        raise DecodeError(_NOT_OTLP) from None


def request(body: bytes) -> pa.RecordBatch:
    """One row, whose serialised parts are all known to be well formed."""
    _parse(_CHECKER, body)  # ptars panics on some damaged lengths, so it never sees them
    has_room_for_many = len(body) > 2 * MAX_SPANS
    if has_room_for_many:
        for level, outline in _OUTLINES.items():
            at_most(MAX_SPANS, level, len(_level(_row(outline, body), level)))
    row = _row(_HANDLERS["Request"], body)
    if has_room_for_many:
        _count_parts(row)
    if len(body) > _TOO_SHORT_FOR_LIMITS:
        at_most(MAX_REPEATED_BYTES, "bytes of resources, counted for each span", _repeated(row))
    return row


def _count_parts(row: pa.RecordBatch) -> None:
    spans = _level(row, "spans")
    parts = {"Resource": _level(row, "resources").field("resource").drop_null()}
    for field, name in (("events", "Event"), ("links", "Link")):
        parts[name] = spans.field(field).values
        at_most(MAX_EVENTS, field, len(parts[name]))
    count = len(spans.field("attributes").values)
    count += sum(len(columns(name, some)["attributes"].values) for name, some in parts.items())
    at_most(MAX_ATTRIBUTES, "attributes", count)


def _repeated(row: pa.RecordBatch) -> int:
    resources = _level(row, "resources")
    if not len(resources):
        return 0
    sizes = pc.binary_length(resources.field("resource")).fill_null(0).to_numpy().astype("int64")
    owners = pc.list_parent_indices(resources.field("scopes")).to_numpy()
    spans = pc.list_value_length(_level(row, "scopes").field("spans")).to_numpy()
    return int(sizes[owners] @ spans)


def _row(handler: Any, body: bytes) -> pa.RecordBatch:
    try:
        return handler.list_to_record_batch([body])
    except ValueError:
        raise DecodeError(_NOT_OTLP) from None


def _level(row: pa.RecordBatch, level: str) -> pa.Array:
    items = row["resources"].values
    if level != "resources":
        items = items.field("scopes").values
    return items.field("spans").values if level == "spans" else items


def columns(name: str, serialised: pa.Array) -> pa.RecordBatch:
    """A row for each of these parts of a `request`."""
    try:
        return _HANDLERS[name].array_to_record_batch(serialised)
    except ValueError:
        parts = [_canonical(name, part) for part in serialised.to_pylist()]
        return _HANDLERS[name].list_to_record_batch(parts)


def _canonical(name: str, serialised: bytes) -> bytes:
    """Rewrites the rare encodings that protobuf allows and ptars does not."""
    parsed = message(name, serialised)
    parsed.DiscardUnknownFields()
    return bytes(parsed.SerializeToString())
