"""A tracer provider for applications that have none, so that libraries' spans are recorded.

It leaves the global slot open: a provider that the application sets later takes over.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from opentelemetry import trace as otel
from opentelemetry.context import Context
from opentelemetry.util._decorator import _agnosticcontextmanager

from tailgate._core.context import OWN_SPAN, current
from tailgate._core.span import Attributes, Span, Spec
from tailgate._core.state import state


class StandIn:
    def __init__(self) -> None:
        self.recording = False
        # Exactly this class, because that is how libraries tell that no provider has been set.
        self.provider = otel.ProxyTracerProvider()
        vars(self.provider).update(get_tracer=self.get_tracer)

    def get_tracer(self, instrumenting_module_name: str, *args: Any, **kwargs: Any) -> otel.Tracer:
        return _Tracer(self, instrumenting_module_name, args, kwargs)


class _Tracer(otel.Tracer):
    def __init__(self, stand_in: StandIn, scope: str, args: Any, kwargs: Any) -> None:
        self._stand_in = stand_in
        self._scope = scope
        self._identity = args, kwargs
        self._successor: otel.Tracer | None = None

    def start_span(
        self,
        name: str,
        context: Context | None = None,
        kind: otel.SpanKind = otel.SpanKind.INTERNAL,
        attributes: Attributes | None = None,
        links: Sequence[otel.Link] | None = None,
        start_time: int | None = None,
        *args: Any,
        **kwargs: Any,
    ) -> otel.Span:
        outer = current() if context is None else context
        tracer = self._delegate()
        # Only work inside our own spans is taken: a library's root span would pose as a request.
        if tracer is None and (state.off or not self._stand_in.recording or OWN_SPAN not in outer):
            tracer = otel.NoOpTracer()
        if tracer is not None:
            return tracer.start_span(
                name, context, kind, attributes, links, start_time, *args, **kwargs
            )
        span = Span(Spec(name, {}, kind, scope=self._scope), outer)
        if start_time:
            span.start_ns = start_time - span.trace.epoch_ns
        span.set_attributes(attributes or {})
        for link in links or ():
            span.add_link(link.context, link.attributes)
        return span

    @_agnosticcontextmanager
    def start_as_current_span(
        self,
        name: str,
        context: Context | None = None,
        kind: otel.SpanKind = otel.SpanKind.INTERNAL,
        attributes: Attributes | None = None,
        links: Sequence[otel.Link] | None = None,
        start_time: int | None = None,
        record_exception: bool = True,
        set_status_on_exception: bool = True,
        end_on_exit: bool = True,
        **kwargs: Any,
    ) -> Iterator[otel.Span]:
        on_error = record_exception, set_status_on_exception
        span = self.start_span(
            name, context, kind, attributes, links, start_time, *on_error, **kwargs
        )
        with otel.use_span(span, end_on_exit, *on_error):
            yield span

    def _delegate(self) -> otel.Tracer | None:
        if (
            self._successor is None
            and (provider := otel.get_tracer_provider()) is not self._stand_in.provider
        ):
            args, kwargs = self._identity
            self._successor = provider.get_tracer(self._scope, *args, **kwargs)
        return self._successor
