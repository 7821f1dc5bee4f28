"""Trades spans with the application's own tracer provider, if it has one."""

import re
import weakref
from collections.abc import Callable, Mapping
from typing import Any

from opentelemetry import trace as otel

from tailgate import attributes as names
from tailgate._core.span import Span
from tailgate._core.state import ignore
from tailgate._otel.stand_in import StandIn

Deliver = Callable[[Span], None]

global_provider = otel.get_tracer_provider

_SHARED_RESOURCE = ("service.", "deployment.", "cloud.", "faas.", "host.", "k8s.")
_RATIO = re.compile(r"(?:ParentBased\{root:)?(?:TraceIdRatioBased\{([\d.e-]+)\}|AlwaysOff)")


class Bridge:
    def __init__(self) -> None:
        self.provider: object = None
        self._sdk: Any = None  # the provider, if it is OpenTelemetry's SDK
        self._stand_in = StandIn()
        self._processors: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()

    def take_others(self, wanted: bool) -> None:
        self._stand_in.recording = wanted
        if wanted and type(global_provider()) is otel.ProxyTracerProvider:
            # Not `set_tracer_provider`, which works once and would shut the application out.
            otel._TRACER_PROVIDER = self._stand_in.provider

    def connect(self, deliver: Deliver, destination: str | None) -> Deliver:
        """Send others' spans to `deliver`, and return where ours should go."""
        self.provider = provider = global_provider()
        for processor in self._processors.values():
            processor.deliver = ignore
        self._sdk = provider if hasattr(provider, "_active_span_processor") else None
        if self._sdk is None:
            return deliver
        from tailgate._otel.processor import Processor

        if provider not in self._processors:
            self._processors[provider] = Processor(provider)
        processor = self._processors[provider]
        processor.deliver, processor.destination = deliver, destination
        processor.takes_others = self._stand_in.recording
        emit: Deliver = processor.emit
        return emit

    def sample_rate(self) -> float:
        """The provider's rate: our root spans decide for its spans beneath them."""
        sampler = getattr(self._sdk, "sampler", None)
        found = _RATIO.match(sampler.get_description()) if sampler else None
        return float(found[1] or 0) if found else 1.0

    def resource(self) -> Mapping[str, Any]:
        attributes = self._sdk.resource.attributes if self._sdk else {}
        return {
            key: value
            for key, value in attributes.items()
            if key.startswith(_SHARED_RESOURCE)
            and key != names.INSTANCE  # drops are counted by instance, so forks need their own
            and not str(value).startswith("unknown_service")
        }
