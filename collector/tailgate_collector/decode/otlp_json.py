"""OTLP JSON to the span table, as the specification has it and as protobuf libraries write it."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

from tailgate_collector.decode import limits, validity, values
from tailgate_collector.decode.errors import DecodeError, TooLarge, at_most
from tailgate_collector.decode.ids import exact_id
from tailgate_collector.decode.json_attributes import attributes
from tailgate_collector.decode.rows import (
    Json,
    Rows,
    as_integer,
    as_list,
    as_object,
    as_text,
    checked_ids,
    event,
    link,
)
from tailgate_collector.decode.validity import BadSpan
from tailgate_collector.span_table import Decoded, Kind, Status

ReadId = Callable[[object, int], int | None]


def _codes(members: type[Kind] | type[Status], prefix: str) -> dict[object, int]:
    return {
        written: member.value
        for member in members
        for written in (member.value, str(member.value), member.name, prefix + member.name)
    }


_KINDS = _codes(Kind, "SPAN_KIND_")
_STATUSES = _codes(Status, "STATUS_CODE_")


def decode(body: bytes) -> Decoded:
    """Decodes an `ExportTraceServiceRequest`. Raises `DecodeError` if it is not one."""
    if len(body) > limits.MAX_BODY_BYTES:
        raise TooLarge
    if len(body) > limits.MAX_JSON_MARKS:
        at_most(limits.MAX_JSON_MARKS, "commas and brackets", sum(map(body.count, b",[{")))
    if not isinstance(request := _load(body), dict):
        raise DecodeError("not OTLP JSON; send an object with resourceSpans")
    if len(body) > 2 * limits.MAX_SPANS:  # a shorter one has no room for too many
        _count_parts(request)
    rows = Rows()
    add_request(request, rows, exact_id)
    at_most(limits.MAX_REPEATED_BYTES, "bytes of resources, counted for each span", rows.repeated)
    return rows.take()


def add_request(request: Json, rows: Rows, read_id: ReadId) -> None:
    """Adds a parsed request's spans. Raises `DecodeError` if what holds them is misshapen."""
    try:
        for block in as_list(_either(request, "resourceSpans", "resource_spans")):
            _add_resource(as_object(block), rows, read_id)
    except BadSpan:
        raise DecodeError(
            "not OTLP JSON; expected resourceSpans, scopeSpans and spans as lists of objects"
        ) from None


def _count_parts(request: Json) -> None:
    """Attributes need no count of their own, as the limit on marks is the stricter."""
    blocks = _listed([request], "resourceSpans", "resource_spans")
    spans = _listed(_listed(blocks, "scopeSpans", "scope_spans"), "spans")
    at_most(limits.MAX_SPANS, "spans", len(spans))
    for name in ("events", "links"):
        at_most(limits.MAX_EVENTS, name, len(_listed(spans, name)))


def _listed(owners: list[Any], *names: str) -> list[Any]:
    found = (owner.get(name) for owner in owners if isinstance(owner, dict) for name in names)
    return [item for items in found if isinstance(items, list) for item in items]


def _load(body: bytes) -> Any:
    try:
        return json.loads(body.decode(json.detect_encoding(body), "replace"), strict=False)
    except RecursionError:
        raise DecodeError("the JSON is nested too deeply; flatten its attributes") from None
    except ValueError as error:
        raise DecodeError(f"not valid JSON: {error}") from None


def _add_resource(block: Json, rows: Rows, read_id: ReadId) -> None:
    resource = values.to_json(attributes(as_object(block.get("resource")).get("attributes")))
    for listed in as_list(_either(block, "scopeSpans", "scope_spans")):
        scoped = as_object(listed)
        scope = as_text(as_object(scoped.get("scope")).get("name"))
        add = partial(_add_span, rows, read_id, resource, scope)
        rows.add_each(as_list(scoped.get("spans")), add)


def _add_span(rows: Rows, read_id: ReadId, resource: str, scope: str, span: Json) -> None:
    ids = checked_ids(
        *_own_ids(span, read_id), read_id(_either(span, "parentSpanId", "parent_span_id"), 8)
    )
    start_ns = as_integer(_either(span, "startTimeUnixNano", "start_time_unix_nano"))
    end_ns = as_integer(_either(span, "endTimeUnixNano", "end_time_unix_nano"))
    if not start_ns or not end_ns:
        raise BadSpan(validity.NO_END if start_ns else validity.NO_START)
    status = as_object(span.get("status"))
    dropped_events = as_integer(_either(span, "droppedEventsCount", "dropped_events_count"))
    rows.add(
        ids=ids,
        times=(start_ns, end_ns),
        name=as_text(span.get("name")),
        kind=_enum(span.get("kind"), _KINDS),
        status=_enum(status.get("code"), _STATUSES),
        attributes=attributes(span.get("attributes")),
        resource=resource,
        status_message=as_text(status.get("message")),
        trace_state=as_text(_either(span, "traceState", "trace_state")),
        scope=scope,
        events=[_event(as_object(item)) for item in as_list(span.get("events"))],
        dropped_events=min(max(dropped_events, 0), 2**32 - 1),
        links=[_link(as_object(item), read_id) for item in as_list(span.get("links"))],
    )


def _event(item: Json) -> Json:
    time_ns = as_integer(_either(item, "timeUnixNano", "time_unix_nano"))
    return event(as_text(item.get("name")), time_ns, attributes(item.get("attributes")))


def _link(item: Json, read_id: ReadId) -> Json:
    return link(*_own_ids(item, read_id), attributes(item.get("attributes")))


def _own_ids(item: Json, read_id: ReadId) -> tuple[int | None, int | None]:
    return (
        read_id(_either(item, "traceId", "trace_id"), 16),
        read_id(_either(item, "spanId", "span_id"), 8),
    )


def _enum(written: Any, codes: dict[object, int]) -> int:
    """An unknown member is 0, as a newer protocol may add some."""
    if isinstance(written, list | dict):
        raise BadSpan(validity.WRONG_TYPE)
    return codes.get(written.upper() if isinstance(written, str) else written, 0)


def _either(item: Json, camel_case: str, snake_case: str) -> Any:
    return item[camel_case] if camel_case in item else item.get(snake_case)
