"""Opt-in profiling: a thread that sleeps until an open span passes its budget."""

import math
import os
import queue
import threading
import time
from contextlib import suppress
from time import perf_counter_ns, thread_time_ns

from tailgate._core.ceilings import file_ceilings
from tailgate._core.context import OWN_SPAN, REQUEST, Values
from tailgate._core.request import Alias, Request
from tailgate._core.span import Span
from tailgate._profiling.sampler import PERIOD_NS, Pauses, Sampler
from tailgate._profiling.watch import Place, Profile, Watch
from tailgate._settings.log import warn_once

_MAX_OPEN = 10_000
_MAX_AT_ONCE = 32
_MAX_PROFILE_NS = 60e9
_REST_PER_WORK = 19  # keeps the sampler to a twentieth of a core


class Profiler:
    def __init__(self) -> None:
        self.pauses = Pauses()
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        Place.after_fork()
        self._open: dict[Span, Watch] = {}
        # Safe in a signal handler, unlike an Event.
        self._alarm: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._wake_ns = math.inf
        self._unstarted = threading.Lock()

    def begin(self, span: Span, outer: Values) -> None:
        if not span.trace.sampled:
            return
        enclosing = outer.get(OWN_SPAN)
        parent = enclosing.watch if enclosing is not None else None
        if type(span) is Alias:  # it lends a budget, and its thread may be another
            if parent is None:
                parent = span.request.watch = Watch(None)
            self._schedule(span.request, parent, span.request.ceiling_ns())
            span.watch = Watch(parent)
            return
        ceiling_ns = _ceiling_ns(span, outer)
        if ceiling_ns < math.inf or parent is not None:
            span.watch = watch = Watch(parent)
            self._schedule(span, watch, ceiling_ns)

    def end(self, span: Span, watch: Watch) -> None:
        span.watch = None
        self._open.pop(span, None)
        if watch.parent is not None:
            watch.parent.children.discard(watch)
        profile = watch.profile
        if profile is not None and profile.stacks:
            gc_ns = self.pauses.within_ns(profile.since_ns, profile.until_ns)
            for key, value in profile.attributes(gc_ns).items():
                span.mark(key, value)

    def _schedule(self, span: Span, watch: Watch, ceiling_ns: float) -> None:
        if ceiling_ns == math.inf or len(self._open) >= _MAX_OPEN:
            return
        watch.cpu_at_start = Place.this_thread.clock, thread_time_ns()
        watch.deadline_ns = deadline_ns = span.start_ns + ceiling_ns
        self._open[span] = watch
        if deadline_ns < self._wake_ns:
            self._wake_ns = deadline_ns
            self._alarm.put(None)
            if self._unstarted.acquire(blocking=False):
                self._start()

    def _start(self) -> None:
        self._alarm = queue.SimpleQueue()  # gevent's, if that has patched threads since
        try:
            threading.Thread(target=self._run, name="tailgate-profiler", daemon=True).start()
        except RuntimeError as error:
            self._wake_ns = 0  # no alarm will be heard
            warn_once(f"profiling is off, because its thread cannot start: {error}")

    def _run(self) -> None:
        sampler = Sampler()
        while True:
            wait_s = (self._wake_ns - perf_counter_ns()) / 1e9
            if wait_s > 0:
                with suppress(queue.Empty):
                    self._alarm.get(timeout=min(wait_s, 3600))
                continue
            began_ns = thread_time_ns()
            try:
                self._sample(sampler)
            except Exception as error:
                self._wake_ns = 0
                warn_once(f"the profiler missed a sample: {type(error).__name__}")
            time.sleep(max(PERIOD_NS, (thread_time_ns() - began_ns) * _REST_PER_WORK) / 1e9)

    def _sample(self, sampler: Sampler) -> None:
        self._wake_ns = math.inf  # first, so that a span which opens meanwhile sets the alarm
        while not self._alarm.empty():
            self._alarm.get()
        now = perf_counter_ns()
        overdue: list[tuple[Watch, Profile]] = []
        for span, watch in self._open.copy().items():
            if watch.profile is None and watch.deadline_ns <= now and isinstance(span, Request):
                watch.deadline_ns = _settled_deadline_ns(span, now)
            if watch.deadline_ns == math.inf or now > watch.deadline_ns + _MAX_PROFILE_NS:
                self._open.pop(span, None)
                continue
            if watch.deadline_ns < self._wake_ns:
                self._wake_ns = watch.deadline_ns
            if watch.deadline_ns <= now and len(overdue) < _MAX_AT_ONCE:
                watch.profile = watch.profile or Profile(int(watch.deadline_ns), watch.cpu_at_start)
                overdue.append((watch, watch.profile))
        if overdue:
            sampler.sample(overdue, now)
        else:
            sampler.forget()


def _ceiling_ns(span: Span, outer: Values) -> float:
    if not file_ceilings.actions:
        return span.spec.budget_ns
    if isinstance(span, Request):
        # A web request has no name until it is routed, so it is checked early.
        return file_ceilings.least_ns if span.renamable else span.ceiling_ns()
    request = outer.get(REQUEST)
    if request is None:
        return span.spec.budget_ns
    return file_ceilings.ceiling_ns(request.action_spec(), span.spec)


def _settled_deadline_ns(request: Request, now: int) -> float:
    ceiling_ns = request.ceiling_ns()
    if ceiling_ns == math.inf and request.renamable and now < request.start_ns + _MAX_PROFILE_NS:
        return now + max(file_ceilings.least_ns, PERIOD_NS)  # it may yet be routed or renamed
    return request.start_ns + ceiling_ns


profiler = Profiler()
