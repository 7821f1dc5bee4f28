"""OTLP's messages, described so that ptars can turn them into Arrow.

Arrow has no recursive types, so nested attribute values stay serialised. Text is read as bytes,
so that one invalid character does not cost a request. There are two views of the same wire
format: the whole tree, which protobuf's own parser checks, and a shallow one in which whatever
tends to repeat stays serialised, to be decoded once for each distinct value.
"""

from typing import Any

import ptars
import pyarrow as pa
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError as ProtobufError

from tailgate_collector.decode.errors import DecodeError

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
_LEFT_SERIALISED = frozenset({"Resource", "Scope", "Event", "Link", "KeyValue"})


def _describe(left_serialised: frozenset[str]) -> Any:
    field_types: Any = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="otlp.proto", package="otlp", syntax="proto3")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for name, (number, declared) in fields.items():
            kind = declared.lstrip("*")
            kind = "bytes" if kind in left_serialised else kind
            field = message.field.add(name=name, number=number, label=field_types.LABEL_OPTIONAL)
            if declared.startswith("*"):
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


def message(name: str, serialised: bytes) -> Any:
    try:
        return _CLASSES[name].FromString(serialised)
    except ProtobufError:
        raise DecodeError("not valid OTLP protobuf; send an ExportTraceServiceRequest") from None


def request(body: bytes) -> pa.RecordBatch:
    """One row. `message` must have passed the body, as ptars panics on some damaged lengths."""
    try:
        return _HANDLERS["Request"].list_to_record_batch([body])
    except ValueError:
        return _HANDLERS["Request"].list_to_record_batch([_canonical("Request", body)])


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
