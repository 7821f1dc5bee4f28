"""Converts between our spans and those of OpenTelemetry's SDK. Imported only if that is in use."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from opentelemetry import trace as otel
from opentelemetry.sdk.trace import Event, ReadableSpan, SpanProcessor
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from tailgate._core.span import Span, Spec
from tailgate._core.state import ignore
from tailgate._core.trace import Trace
from tailgate._settings.log import warn_once

_scope = lru_cache(maxsize=256)(InstrumentationScope)
_UNSET = otel.Status()


class Processor(SpanProcessor):
    """Sits in the application's provider. Each back end gets each span once."""

    def __init__(self, provider: Any) -> None:
        self.deliver: Callable[[Span], None] = ignore
        self.destination: str | None = None
        self.takes_others = True
        self._resource = provider.resource
        self._processors = provider._active_span_processor
        self._sorted_for: object = None
        self._elsewhere: list[SpanProcessor] = []
        self._shares_destination = False
        provider.add_span_processor(self)

    def emit(self, span: Span) -> None:
        self.deliver(span)
        try:
            self._sort_processors()
            readable = to_sdk(span, self._resource)
            for processor in self._elsewhere:
                processor.on_end(readable)
        except Exception as error:
            warn_once(f"the application's span processor refused a span: {type(error).__name__}")

    def on_end(self, span: ReadableSpan) -> None:
        try:
            self._sort_processors()
            if self.takes_others and not self._shares_destination:
                ours = _from_sdk(span)
                if ours.trace.sampled:
                    self.deliver(ours)
        except Exception as error:
            warn_once(f"cannot read a span of the application's provider: {type(error).__name__}")

    def force_flush(self, timeout_millis: int = 30000) -> bool:
        return True

    def _sort_processors(self) -> None:
        """Sort the provider's processors by whether they export to where we do."""
        processors = self._processors._span_processors
        if self._sorted_for != (processors, self.destination):
            others = [each for each in processors if each is not self]
            self._elsewhere = [each for each in others if not self._exports_here(each)]
            self._shares_destination = len(self._elsewhere) < len(others)
            self._sorted_for = processors, self.destination

    def _exports_here(self, processor: SpanProcessor) -> bool:
        endpoint = getattr(getattr(processor, "span_exporter", None), "_endpoint", None)
        if self.destination is None or not isinstance(endpoint, str):
            return False
        return _server(endpoint) == _server(self.destination)


def _server(url: str) -> tuple[str | None, int | None]:
    parts = urlsplit(url if "://" in url else f"//{url}")
    host = "localhost" if parts.hostname in ("127.0.0.1", "::1") else parts.hostname
    return host, 4318 if parts.port == 4317 else parts.port  # one collector's two standard ports


def to_sdk(span: Span, resource: Any) -> ReadableSpan:
    trace, context, parent = span.trace, span.get_span_context(), None
    if span.parent_id:
        is_remote = span.parent_id == trace.remote_parent
        parent = otel.SpanContext(
            trace.id, span.parent_id, is_remote, context.trace_flags, trace.state
        )
    return ReadableSpan(
        name=span.spec.name.encode(errors="replace").decode(),
        context=context,
        parent=parent,
        resource=resource,
        attributes=span.all_attributes(),
        events=[Event(name, values, moment) for name, moment, values in span.events],
        links=span.links,
        kind=span.spec.kind,
        status=span.status or _UNSET,
        start_time=trace.epoch_ns + span.start_ns,
        end_time=trace.epoch_ns + span.end_ns,
        instrumentation_scope=_scope(span.spec.scope),
    )


def _from_sdk(source: ReadableSpan) -> Span:
    context: Any = source.context
    scope, parent = source.instrumentation_scope, source.parent
    span = Span.__new__(Span)
    span.trace = Trace(context)
    span.trace.epoch_ns = 0  # its times are on the wall clock already
    span.trace.remote_parent = parent.span_id if parent and parent.is_remote else 0
    span.span_id, span.parent_id = context.span_id, parent.span_id if parent else 0
    span.spec = Spec(source.name, {}, source.kind, scope=scope.name if scope else "")
    span.tags, span.end_ns = None, 0
    span.set_attributes(source.attributes or {})
    for event in source.events:
        span.add_event(event.name, event.attributes, event.timestamp)
    for link in source.links:
        span.add_link(link.context, link.attributes)
    if not source.status.is_unset:
        span.set_status(source.status)
    span.start_ns, span.end_ns = source.start_time or 0, source.end_time or 0
    return span
