"""Wires the parts together: `init`, `flush`, and what happens at a fork or an exit."""

import os
import sys
import threading
from collections.abc import Callable, Mapping
from typing import Any

from tailgate import attributes as names
from tailgate._core import lifecycle
from tailgate._core.ceilings import file_ceilings
from tailgate._core.scopes import switch_off
from tailgate._core.span import Span
from tailgate._core.state import ignore, state
from tailgate._core.streams import abandon_streams, disown_open_spans
from tailgate._export import config
from tailgate._export.connecting import import_exporter
from tailgate._export.exporter import Exporter
from tailgate._otel.bridge import Bridge, global_provider
from tailgate._settings.budgets_file import read_budgets

_BRIEF_FLUSH_S = 2.0


class Runtime:
    def __init__(self) -> None:
        self.configured = False
        self.lock = threading.RLock()
        self.exporter: Exporter | None = None
        self.capture: Callable[[Span], None] | None = None
        self.enabled = not config.disabled()
        self.sample_rate: float | None = None
        self.flush_per_action = False
        self.bridge = Bridge()

    def before_trace(self) -> None:
        if not self.configured and not self.capture:
            with self.lock:
                if not self.configured:
                    init()
        if global_provider() is not self.bridge.provider:
            self.connect()
        if self.exporter:
            self.exporter.start()  # not at the span's end, which may be too late to start a thread

    def connect(self) -> None:
        """Point finished spans at whatever should have them now."""
        with self.lock:
            exporter = None if self.capture else self.exporter
            deliver = self.capture or (exporter.emit if exporter else ignore)
            switch_off(not self.enabled and not self.capture)
            state.emit = self.bridge.connect(
                deliver, exporter.destination.url if exporter else None
            )
            rate = self.bridge.sample_rate() if self.sample_rate is None else self.sample_rate
            state.sample_rate = 1.0 if self.capture else rate
            state.after_request = self.flush_request if self.flush_per_action else ignore

    def flush_request(self) -> None:
        # A collector that is down may delay one request, but not every one.
        if self.exporter and self.exporter.healthy:
            self.exporter.flush(_BRIEF_FLUSH_S)

    def prepare_exit(self) -> None:
        threads_go_on = sum(not thread.daemon for thread in threading.enumerate()) > 1
        if self.exporter:
            import_exporter(self.exporter.destination)
        elif threads_go_on and self.enabled and not self.configured:  # they may yet record
            destination = config.destination_of(None, None, None)
            if destination:
                import_exporter(destination)

    def shut_down(self) -> None:
        abandon_streams()
        if self.exporter:
            self.exporter.close(exiting=True)

    def after_fork(self) -> None:
        self.lock = threading.RLock()
        state.cold = True
        disown_open_spans()
        if self.exporter:
            self.exporter = self.exporter.after_fork()
            self.connect()


runtime = Runtime()


def init(
    service: str | None = None,
    *,
    release: str | None = None,
    environment: str | None = None,
    endpoint: str | None = None,
    protocol: str | None = None,
    headers: Mapping[str, str] | None = None,
    resource: Mapping[str, object] | None = None,
    sample_rate: float | None = None,
    flush_per_action: bool | None = None,
    other_spans: bool = True,
    enabled: bool | None = None,
    budgets: str | os.PathLike[str] | None = None,
    profile: bool | None = None,
) -> None:
    """Configure the SDK. Optional: environment variables and defaults serve without it.

    Calling it again replaces every setting, after delivering what was recorded so far.
    """
    given = {names.SERVICE: service, names.RELEASE: release, names.ENVIRONMENT: environment}
    with runtime.lock:
        previous, runtime.exporter = runtime.exporter, None
        runtime.enabled = not config.disabled() if enabled is None else bool(enabled)
        runtime.sample_rate, state.follow_parent = config.sampling(sample_rate)
        on_lambda = bool(config.variable("AWS_LAMBDA_FUNCTION_NAME"))
        runtime.flush_per_action = on_lambda if flush_per_action is None else flush_per_action
        limits = config.span_limits()
        state.max_attributes, state.max_events, state.max_links, state.max_text = limits
        path = budgets or config.variable("TAILGATE_BUDGETS")
        file_ceilings.replace(read_budgets(path) if runtime.enabled or budgets else {})
        _profile(config.profiling() and runtime.enabled if profile is None else profile)
        runtime.bridge.take_others(other_spans and runtime.enabled)
        if runtime.enabled and (destination := config.destination_of(endpoint, protocol, headers)):
            chosen, defaults = config.resource_of(given, resource or {}), config.default_resource()

            def describe() -> Mapping[str, Any]:
                return {**defaults, **runtime.bridge.resource(), **chosen}

            runtime.exporter = Exporter(
                destination, config.batching(), describe, lifecycle.watch_worker_exit
            )
            lifecycle.watch_sigterm()
            if (3, 12) <= sys.version_info < (3, 12, 3):  # they start no thread after main ends
                import_exporter(destination)
        runtime.connect()
        runtime.configured = True
    if previous:
        previous.close()


def _profile(wanted: bool) -> None:
    if wanted or state.profiler:
        from tailgate._profiling.profiler import profiler

        profiler.pauses.listen(wanted)
        state.profiler = profiler if wanted else None


def flush(timeout: float = 5.0) -> bool:
    """Wait up to `timeout` seconds; return whether all spans since the last flush arrived."""
    exporter = runtime.exporter
    return exporter.flush(timeout) if exporter else True


switch_off(not runtime.enabled)
state.before_trace = runtime.before_trace
lifecycle.before_pools_close(runtime.prepare_exit)
lifecycle.on_exit(runtime.shut_down, lambda: flush(_BRIEF_FLUSH_S))
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=runtime.after_fork)
