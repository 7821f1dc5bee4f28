"""How long an event loop was blocked while a request ran, and by which step.

While a loop has a request open, a thread asks it for a callback every 10 ms, and notes whose
task is running until that comes. Nothing is scheduled on the loop otherwise.
"""

import gc
import os
import queue
import sys
import threading
import time
from contextlib import suppress
from contextvars import Context
from time import perf_counter_ns
from typing import Any
from weakref import WeakKeyDictionary, ref

from tailgate import attributes as names
from tailgate._core.context import CURRENT_SPAN, OWN_SPAN, REQUEST, values_in
from tailgate._core.span import Span
from tailgate._core.state import state

_PERIOD_NS = 10_000_000
_LEAST_LAG_NS = 10_000_000  # a busy thread alone delays the loop by the GIL's 5 ms
_MAX_BLOCKERS = 256

_Blocker = tuple[str, str]  # an action and its step; either is empty if there is none
Lags = dict[_Blocker | None, float]  # running totals; None is for when no task was running


class LoopLag:
    """Only the loop's thread changes the totals, and it replaces them, so reading is free."""

    def __init__(self, loop: Any) -> None:
        self._loop = ref(loop)
        self._totals: Lags = {}
        self._asked: tuple[int, dict[_Blocker | None, int]] | None = None
        self._answered_ns = 0
        self.open: set[int] = set()

    def totals(self) -> Lags:
        """With the delay that is still going on."""
        asked = self._asked
        if asked is None or (lag_ns := perf_counter_ns() - asked[0]) < _LEAST_LAG_NS:
            return self._totals
        totals, seen = self._totals.copy(), asked[1].copy()
        for blocker, ns in seen.items():
            key = blocker if blocker in totals or len(totals) < _MAX_BLOCKERS else None
            totals[key] = totals.get(key, 0) + lag_ns * ns / sum(seen.values())
        return totals

    def end(self, request: Span, at_start: Lags) -> None:
        self.open.discard(request.span_id)
        totals = self.totals()
        if totals is at_start:
            request.mark(names.LOOP_LAG_MS, 0.0)
            return
        lags = {blocker: ns - at_start.get(blocker, 0) for blocker, ns in totals.items()}
        request.mark(names.LOOP_LAG_MS, round(max(sum(lags.values()), 0) / 1e6, 3))
        blocker = max(lags, key=lags.__getitem__, default=None)
        if blocker is not None and lags[blocker] > 0:
            request.mark(names.LOOP_BLOCKING_ACTION, blocker[0])
            request.mark(names.LOOP_BLOCKING_STEP, blocker[1])

    def probe(self, due_ns: int) -> bool:
        """On the monitor's thread. Returns whether there is still something to watch."""
        loop, asked = self._loop(), self._asked
        if loop is None or not self.open or not loop.is_running():
            self._asked = None
            return False
        task, now = sys.modules["asyncio"].current_task(loop), perf_counter_ns()
        blocker = None if task is None else _blocker(task)
        watched_ns = now - due_ns + _PERIOD_NS
        if asked is None:
            # A native call that holds the GIL kept this thread from asking when it was due.
            since_ns = now if task is None else max(due_ns, self._answered_ns)
            self._asked = since_ns, {blocker: watched_ns}
            loop.call_soon_threadsafe(self._answer)
        else:
            asked[1][blocker] = asked[1].get(blocker, 0) + watched_ns
        return True

    def _answer(self) -> None:
        self._totals, self._answered_ns, self._asked = self.totals(), perf_counter_ns(), None


def _blocker(task: Any) -> _Blocker:
    if hasattr(task, "get_context"):
        values = values_in(task.get_context())
    else:  # before Python 3.12
        found = (each for each in gc.get_referents(task) if type(each) is Context)
        values = values_in(next(found, Context()))
    request, span = values.get(REQUEST), values.get(OWN_SPAN)
    action = request.spec.name if request else ""
    while span is not None and names.ACTION not in span.spec.attributes:
        if names.STEP in span.spec.attributes:
            return action, span.spec.name
        span = (span.outer or {}).get(OWN_SPAN)
    return action, str(getattr(values.get(CURRENT_SPAN), "name", ""))  # other instrumentation's


class _Monitor:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lags: WeakKeyDictionary[Any, LoopLag] = WeakKeyDictionary()
        self._watched: set[LoopLag] = set()
        self._alarm: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._unstarted = threading.Lock()
        self._has_failed = False

    def begin(self, request: Span) -> LoopLag | None:
        """None outside an event loop."""
        asyncio = sys.modules.get("asyncio")
        if asyncio is None or self._has_failed:
            return None
        try:
            if (loop := asyncio._get_running_loop()) is None:
                return None
            lag = self._lags.get(loop) or self._lags.setdefault(loop, LoopLag(loop))
        except (AttributeError, TypeError):  # asyncio is half imported, or the loop is unusual
            return None
        lag.open.add(request.span_id)
        if lag not in self._watched:
            self._watched.add(lag)
            if self._unstarted.acquire(blocking=False):
                self._start()
            self._alarm.put(None)
        return lag

    def _start(self) -> None:
        self._alarm = queue.SimpleQueue()  # gevent's, if that has patched threads since
        try:
            threading.Thread(target=self._run, name="tailgate-loop-lag", daemon=True).start()
        except RuntimeError:
            self._has_failed = True

    def _run(self) -> None:
        woke_ns = perf_counter_ns()
        while True:
            if not self._watched or not self._alarm.empty():
                self._alarm.get()
                woke_ns = perf_counter_ns()
                continue
            time.sleep(_PERIOD_NS / 1e9)
            # From the last waking, as asking for a callback may itself lose the GIL.
            due_ns, woke_ns = woke_ns + _PERIOD_NS, perf_counter_ns()
            for lag in self._watched.copy():
                # It leaves first, so that a request which begins meanwhile puts it back.
                self._watched.discard(lag)
                with suppress(Exception):  # the loop has just closed
                    if not state.off and lag.probe(due_ns):
                        self._watched.add(lag)


monitor = _Monitor()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=monitor.reset)
