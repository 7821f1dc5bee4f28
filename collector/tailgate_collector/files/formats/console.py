"""A span as OpenTelemetry's console exporters print it. `console_file` finds them in a log."""

import re
from typing import Any

from tailgate_collector.decode import validity, values
from tailgate_collector.decode.ids import any_id
from tailgate_collector.decode.rows import (
    Json,
    as_integer,
    as_list,
    as_object,
    as_text,
    checked_ids,
    event,
    link,
)
from tailgate_collector.decode.validity import BadSpan
from tailgate_collector.files.fields import NS_IN, NS_PER_S, interval, mapping, present, time_ns
from tailgate_collector.files.json_format import JsonFormat
from tailgate_collector.span_table import KINDS, STATUSES, Kind, Status

# JavaScript counts its kinds from 0, and OTLP from 1.
_NODE_KINDS = {kind.value - 1: kind.value for kind in Kind if kind}
_STATE_ENTRY = re.compile(r"\{key=([^,]{1,256}), value=([^}]{0,256})\}")


class PythonConsole(JsonFormat):
    name = "OpenTelemetry's console output"

    def matches(self, document: Json) -> bool:
        return "context" in document and str(document.get("kind")).startswith("SpanKind.")

    def add(self, document: Json) -> None:
        self.rows.add_each([document], self._add_span)

    def _add_span(self, span: Json) -> None:
        context, status = as_object(span["context"]), as_object(span.get("status"))
        self.rows.add(
            ids=checked_ids(*_python_ids(context), _hex_id(span.get("parent_id"), 8)),
            times=interval(span.get("start_time"), span.get("end_time")),
            name=as_text(span.get("name")),
            kind=KINDS.get(span["kind"].removeprefix("SpanKind.").lower(), 0),
            status=STATUSES.get(as_text(status.get("status_code")).lower(), 0),
            status_message=as_text(status.get("description")),
            trace_state=_trace_state(as_text(context.get("trace_state"))),
            attributes=_attributes(span),
            resource=_resource(span),
            events=[
                event(as_text(item.get("name")), time_ns(item.get("timestamp")), _attributes(item))
                for item in _objects(span, "events")
            ],
            links=[
                link(*_python_ids(as_object(item.get("context"))), _attributes(item))
                for item in _objects(span, "links")
            ],
        )


class NodeConsole(JsonFormat):
    name = PythonConsole.name

    def matches(self, document: Json) -> bool:
        return type(document.get("kind")) is int and document.keys() >= {"traceId", "id", "status"}

    def add(self, document: Json) -> None:
        self.rows.add_each([document], self._add_span)

    def _add_span(self, span: Json) -> None:
        parent = mapping(span, "parentSpanContext").get("spanId") or span.get("parentId")
        status = as_object(span["status"])
        start_ns = as_integer(span.get("timestamp"), NS_IN["us"])
        if not start_ns or span.get("duration") is None:
            raise BadSpan(validity.NO_END if start_ns else validity.NO_START)
        self.rows.add(
            ids=checked_ids(any_id(span["traceId"], 16), any_id(span["id"], 8), any_id(parent, 8)),
            times=(start_ns, start_ns + as_integer(span["duration"], NS_IN["us"])),
            name=as_text(span.get("name")),
            kind=_NODE_KINDS.get(span["kind"], 0),
            status=as_integer(status["code"]) if status.get("code") in list(Status) else 0,
            status_message=as_text(status.get("message")),
            trace_state=as_text(span.get("traceState")),
            scope=as_text(mapping(span, "instrumentationScope").get("name")),
            attributes=_attributes(span),
            resource=_resource(span),
            events=[
                event(as_text(item.get("name")), _node_time_ns(item.get("time")), _attributes(item))
                for item in _objects(span, "events")
            ],
            links=[_node_link(item) for item in _objects(span, "links")],
        )


def _objects(span: Json, key: str) -> list[Json]:
    return [as_object(item) for item in as_list(span.get(key))]


def _attributes(holder: Json) -> values.Attributes:
    return present(as_object(holder.get("attributes")))


def _resource(span: Json) -> str:
    """Older versions print the attributes bare."""
    resource = mapping(span, "resource")
    return values.to_json(_attributes(resource) if "attributes" in resource else present(resource))


def _hex_id(written: Any, size: int) -> int | None:
    return any_id(as_text(written).removeprefix("0x"), size)


def _python_ids(context: Json) -> tuple[int | None, int | None]:
    return _hex_id(context.get("trace_id"), 16), _hex_id(context.get("span_id"), 8)


def _trace_state(printed: str) -> str:
    """It holds the sampling rate, and is printed as `['{key=ot, value=th:8}']`."""
    return ",".join(f"{key}={value}" for key, value in _STATE_ENTRY.findall(printed))


def _node_time_ns(written: Any) -> int:
    seconds, nanoseconds, *_ = [*as_list(written), 0, 0]
    return as_integer(seconds, NS_PER_S) + as_integer(nanoseconds)


def _node_link(item: Json) -> Json:
    context = as_object(item.get("context"))
    ids = any_id(context.get("traceId"), 16), any_id(context.get("spanId"), 8)
    return link(*ids, _attributes(item))
