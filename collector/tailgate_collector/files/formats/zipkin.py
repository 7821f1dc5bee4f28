"""Zipkin v2 JSON: an array of spans, or an array of such arrays."""

from collections.abc import Iterator
from typing import Any

from tailgate_collector.decode import values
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
)
from tailgate_collector.decode.validity import NO_END, NO_START, BadSpan
from tailgate_collector.files.by_trace import ByTrace
from tailgate_collector.files.formats.zipkin_tree import Span, assemble
from tailgate_collector.files.json_format import JsonFormat
from tailgate_collector.files.origin import Origin
from tailgate_collector.span_table import KINDS, Status

_NS_PER_US = 1000
_STATUSES = {status.name: status.value for status in Status}


class Zipkin(JsonFormat):
    name = "Zipkin v2"

    def __init__(self, rows: Rows, origin: Origin) -> None:
        super().__init__(rows, origin)
        self._waiting = ByTrace()
        self._seen = False

    def matches(self, document: Json) -> bool:
        if "localEndpoint" in document:
            return True
        if "traceId" not in document or "id" not in document:
            return False
        # Langfuse's scores, and many logs, have those two as well.
        timed = "duration" in document and isinstance(document.get("timestamp"), int | float)
        own = not document.keys().isdisjoint(("annotations", "binaryAnnotations", "shared"))
        return self._seen or timed or own

    def add(self, document: Json) -> None:
        if _is_v1(document):
            raise DecodeError("Zipkin v1, not v2 as /api/v2/traces gives it")
        self._seen = True
        self.rows.add_each([document], self._set_aside)

    def _set_aside(self, written: Json) -> None:
        trace_id, span_id, parent_id = checked_ids(
            any_id(written.get("traceId"), 16),
            any_id(written.get("id"), 8),
            any_id(written.get("parentId"), 8),
        )
        self._waiting.add(trace_id, vars(_span(written, span_id, parent_id)))

    def finish(self) -> Iterator[None]:
        for trace_id, records in self._waiting.traces():
            for span in assemble([Span(**record) for record in records]):
                with self.rows.refusing():
                    self._add_span(trace_id, span)
            yield

    def _add_span(self, trace_id: int, span: Span) -> None:
        if not span.start_ns:
            raise BadSpan(NO_START)
        if span.duration_ns is None:
            raise BadSpan(NO_END)
        tags = span.tags
        status = _STATUSES.get(str(tags.pop("otel.status_code", "")), Status.UNSET.value)
        self.rows.add(
            ids=(trace_id, span.id, span.parent_id),
            times=(span.start_ns, span.start_ns + span.duration_ns),
            name=span.name or "unknown",
            kind=span.kind,
            status=Status.ERROR.value if "error" in tags else status,
            status_message=str(tags.pop("error", None) or ""),
            trace_state=str(tags.pop("w3c.tracestate", None) or ""),
            scope=str(tags.pop("otel.scope.name", None) or ""),
            attributes=tags,
            resource=_resource(span),
            events=[event(name, time_ns, {}) for time_ns, name in sorted(set(span.annotations))],
        )


def _is_v1(document: Json) -> bool:
    annotations = document.get("annotations")
    first = annotations[0] if isinstance(annotations, list) and annotations else None
    return "binaryAnnotations" in document or (isinstance(first, dict) and "endpoint" in first)


def _span(written: Json, span_id: int, parent_id: int) -> Span:
    local = as_object(written.get("localEndpoint"))
    tags: values.Attributes = {}
    if peer := as_text(as_object(written.get("remoteEndpoint")).get("serviceName")):
        tags["peer.service"] = values.plain(peer)
    for key, value in as_object(written.get("tags")).items():
        values.put(tags, key, values.plain(value))
    return Span(
        id=span_id,
        parent_id=0 if parent_id == span_id else parent_id,
        shared=written.get("shared") in (True, "true"),
        kind=KINDS.get(as_text(written.get("kind")).strip().lower(), 0),
        name=as_text(written.get("name")),
        service=as_text(local.get("serviceName")),
        address=as_text(local.get("ipv4") or local.get("ipv6")),
        start_ns=as_integer(written.get("timestamp"), _NS_PER_US),
        duration_ns=as_integer(written.get("duration"), _NS_PER_US) or None,
        tags=tags,
        annotations=[_annotation(item) for item in as_list(written.get("annotations"))],
    )


def _annotation(written: Any) -> tuple[int, str]:
    item = as_object(written)
    return as_integer(item.get("timestamp"), _NS_PER_US), as_text(item.get("value"))


def _resource(span: Span) -> str:
    """Zipkin has no resource, so exporters write its attributes among the tags."""
    prefixes = ("service.", "deployment.", "cloud.")
    resource = {key: value for key, value in span.tags.items() if key.startswith(prefixes)}
    if span.service:
        resource["service.name"] = values.plain(span.service)
    return values.to_json(resource)
