"""OTLP as files and senders have it."""

import json
import os
import time

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


def otlp_spans(durations_ms, *, hours_ago=0.1, action="ask", step="auth"):
    """A request for each duration, with one step that takes half of it."""
    began, spans = time.time_ns() - round(hours_ago * 3.6e12), []
    for index, ms in enumerate(durations_ms):
        start, trace, root = began + index * 10**8, os.urandom(16).hex(), os.urandom(8).hex()
        for name, share, ids in (
            (action, 1, {"spanId": root}),
            (step, 0.5, {"spanId": os.urandom(8).hex(), "parentSpanId": root}),
        ):
            times = {"startTimeUnixNano": start, "endTimeUnixNano": start + round(ms * share * 1e6)}
            spans.append({"traceId": trace, "name": name} | ids | times)
    return spans


def as_json(spans):
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}).encode()


def as_protobuf(spans):
    request = ExportTraceServiceRequest()
    scope = request.resource_spans.add().scope_spans.add()
    for span in spans:
        scope.spans.add(
            trace_id=bytes.fromhex(span["traceId"]),
            span_id=bytes.fromhex(span["spanId"]),
            parent_span_id=bytes.fromhex(span.get("parentSpanId", "")),
            name=span["name"],
            start_time_unix_nano=span["startTimeUnixNano"],
            end_time_unix_nano=span["endTimeUnixNano"],
        )
    return request.SerializeToString()
