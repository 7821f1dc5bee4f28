"""Jaeger JSON: what its UI downloads and `/api/traces` returns, or one bare trace."""

from contextlib import suppress
from functools import partial
from typing import Any, ClassVar

from tailgate_collector.decode import validity, values
from tailgate_collector.decode.errors import DecodeError
from tailgate_collector.decode.ids import any_id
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
from tailgate_collector.files.json_format import JsonFormat
from tailgate_collector.files.json_pieces import Split
from tailgate_collector.span_table import KINDS, STATUSES, Status

_NS_PER_US = 1000


class Jaeger(JsonFormat):
    name = "Jaeger JSON"
    # A trace is never cut: its processes follow its spans, which have no service without them.
    splits: ClassVar = {"data": Split()}

    def matches(self, document: Json) -> bool:
        traces = document.get("data")
        if isinstance(traces, list):
            return any(map(_is_trace, traces)) if traces else True
        return _is_trace(document)

    def add(self, document: Json) -> None:
        traces = document.get("data")
        misshapen = False
        for trace in traces if isinstance(traces, list) else [document]:
            try:
                _add_trace(as_object(trace), self.rows)
            except BadSpan:
                misshapen = True
        if misshapen:
            raise DecodeError("not Jaeger JSON; expected traces with spans and processes")


def _is_trace(value: Any) -> bool:
    if not isinstance(value, dict) or "spans" not in value:
        return False
    spans = value["spans"]
    first = spans[0] if isinstance(spans, list) and spans else None
    return "traceID" in value or (isinstance(first, dict) and "spanID" in first)


def _add_trace(trace: Json, rows: Rows) -> None:
    processes = as_object(trace.get("processes") or None)
    resources = {key: _resource(process) for key, process in processes.items()}
    add = partial(_add_span, rows, trace.get("traceID"), resources)
    rows.add_each(as_list(trace.get("spans")), add)


def _resource(written: Any) -> str:
    process = as_object(written)
    attributes = _tags(process.get("tags"))
    if service := as_text(process.get("serviceName")):
        attributes["service.name"] = values.plain(service)
    return values.to_json(attributes)


def _add_span(rows: Rows, outer_trace_id: Any, resources: dict[str, str], span: Json) -> None:
    trace_id = any_id(span.get("traceID") or outer_trace_id, 16)
    parent_id, follows, links = _lineage(span, trace_id)
    ids = checked_ids(trace_id, any_id(span.get("spanID"), 8), parent_id)
    tags = _tags(span.get("tags"))
    if span.get("process"):
        resource = _resource(span["process"])
    else:
        resource = resources.get(as_text(span.get("processID")), "{}")
    rows.add(
        ids=ids,
        times=_times(span),
        follows=follows,
        name=as_text(span.get("operationName")),
        kind=KINDS.get(_take(tags, "span.kind").lower(), 0),
        status=_status(tags),
        status_message=_take(tags, "otel.status_description"),
        trace_state=_take(tags, "w3c.tracestate"),
        scope=_take(tags, "otel.scope.name") or _take(tags, "otel.library.name"),
        dropped_events=_dropped_events(tags),
        attributes=tags,
        resource=resource,
        events=[_event(as_object(log)) for log in as_list(span.get("logs"))],
        links=links,
    )


def _times(span: Json) -> tuple[int, int]:
    if span.get("startTime") is None:
        raise BadSpan(validity.NO_START)
    if span.get("duration") is None:
        raise BadSpan(validity.NO_END)
    start_ns = as_integer(span["startTime"], _NS_PER_US)
    return start_ns, start_ns + as_integer(span["duration"], _NS_PER_US)


def _lineage(span: Json, trace_id: int | None) -> tuple[int | None, bool, list[Json]]:
    """The parent, whether the span only follows from it, and its other references as links."""
    references = [_reference(as_object(item), trace_id) for item in as_list(span.get("references"))]
    within = [
        (follows, own) for follows, trace, own in references if trace == trace_id and own != 0
    ]
    if within:
        follows, parent_id = min(within, key=lambda reference: reference[0])
    else:
        follows, parent_id = False, any_id(span.get("parentSpanID"), 8)
    links = [
        link(trace, own, {"opentracing.ref_type": "follows_from" if loose else "child_of"})
        for loose, trace, own in references
        if own and (trace, own) != (trace_id, parent_id)
    ]
    return parent_id, follows, links


def _reference(item: Json, trace_id: int | None) -> tuple[bool, int | None, int | None]:
    follows = as_text(item.get("refType")).upper() == "FOLLOWS_FROM"
    return follows, any_id(item.get("traceID"), 16) or trace_id, any_id(item.get("spanID"), 8)


def _tags(listed: Any) -> values.Attributes:
    tags: values.Attributes = {}
    for item in as_list(listed):
        tag = as_object(item)
        value, kind = tag.get("value"), tag.get("type")
        if kind != "string":
            value = _typed(value, str(kind).lower())
        values.put(tags, as_text(tag.get("key")), values.plain(value))
    return tags


def _typed(value: Any, kind: str) -> Any:
    """Large integers come as strings, and some exporters write every value so."""
    with suppress(BadSpan, ValueError, OverflowError):
        if kind == "int64" and isinstance(value, str):
            return as_integer(value)
        if kind == "float64" and isinstance(value, str | int):
            return float(value)
    if kind == "bool" and value in ("true", "false"):
        return value == "true"
    return value


def _take(tags: values.Attributes, key: str) -> str:
    """Removes a tag that stands for a column."""
    return str(tags.pop(key)) if isinstance(tags.get(key), str) else ""


def _status(tags: values.Attributes) -> int:
    status = STATUSES.get(_take(tags, "otel.status_code").lower(), Status.UNSET.value)
    if str(tags.get("error")).lower() == "true":
        del tags["error"]
        return Status.ERROR.value
    return status


def _dropped_events(tags: values.Attributes) -> int:
    count = tags.pop("otel.dropped_events_count", 0)
    return count if type(count) is int and 0 < count < 2**32 else 0


def _event(log: Json) -> Json:
    fields = _tags(log.get("fields"))
    return event(_take(fields, "event"), as_integer(log.get("timestamp"), _NS_PER_US), fields)
