"""One sample of every thread, credited to the spans that are past their budgets."""

import gc
import sys
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from time import perf_counter_ns
from types import FrameType
from typing import Any

from tailgate._profiling.stacks import awaiting_stack, running_stack
from tailgate._profiling.watch import Place, Profile, Watch

PERIOD_NS = 10_000_000
_LEAST_PAUSE_NS = 100_000


class Sampler:
    def __init__(self) -> None:
        self._unanswered: dict[Any, int] = {}  # when each event loop was asked to answer

    def sample(self, overdue: Iterable[tuple[Watch, Profile]], now: int) -> None:
        frames = sys._current_frames()
        del frames[Place.this_thread.ident]  # this frame would keep the others alive in a cycle
        loops = set()
        for watch, profile in overdue:
            elapsed, places = now - profile.until_ns, watch.places()
            readings = {place.clock: place.cpu_ns() or 0 for place in (watch.place, *places)}
            for place in places:
                spent = readings.get(place.clock, 0) - profile.cpu_readings.get(
                    place.clock, 1 << 62
                )
                cpu_ns = max(0, min(spent, elapsed))
                self._credit(
                    profile, place, frames.get(place.thread), elapsed // len(places), cpu_ns
                )
                if place.task is not None:
                    loops.add(place.task.get_loop())
            if not places:
                profile.add("(waiting for its consumer)", elapsed)
            profile.until_ns, profile.cpu_readings = now, readings
        self._ask(loops, now)

    def forget(self) -> None:
        self._unanswered.clear()

    def _credit(
        self, profile: Profile, place: Place, frame: FrameType | None, ns: int, cpu_ns: int
    ) -> None:
        task = running = place.task
        blocked = False
        if task is not None:
            loop = task.get_loop()
            running = sys.modules["asyncio"].current_task(loop)
            blocked = loop in self._unanswered
            profile.blocked_ns = (profile.blocked_ns or 0) + ns * blocked
        if running is task:
            profile.cpu_ns += cpu_ns
            profile.add(running_stack(frame, task), ns)
        elif blocked:
            culprit = running_stack(frame, running)
            profile.add(f"{awaiting_stack(task)};(event loop blocked by);{culprit}", ns)
        else:
            profile.add(awaiting_stack(task), ns)

    def _ask(self, loops: set[Any], now: int) -> None:
        """A loop that has not run this callback by the next sample is blocked."""
        for loop in self._unanswered.copy().keys() - loops:
            self._unanswered.pop(loop, None)
        for loop in loops:
            if loop not in self._unanswered:
                self._unanswered[loop] = now
                with suppress(RuntimeError):  # it has closed
                    loop.call_soon_threadsafe(self._unanswered.pop, loop, None)


class Pauses:
    """The garbage collector's recent pauses, which stop every thread."""

    def __init__(self) -> None:
        self._pauses: deque[tuple[int, int]] = deque(maxlen=8192)
        self._began_ns = 0

    def listen(self, wanted: bool) -> None:
        if self._note in gc.callbacks:
            gc.callbacks.remove(self._note)
        if wanted:
            self._began_ns = 0
            gc.callbacks.append(self._note)

    def within_ns(self, since: int, until: int) -> int:
        pauses = self._pauses.copy()
        if self._began_ns:
            pauses.append((self._began_ns, until))
        total = 0
        for start, end in reversed(pauses):
            if end <= since:
                break
            total += max(0, min(end, until) - max(start, since))
        return total

    def _note(self, phase: str, _: object) -> None:
        now = perf_counter_ns()
        if phase == "stop" and self._began_ns and now - self._began_ns >= _LEAST_PAUSE_NS:
            self._pauses.append((self._began_ns, now))
        self._began_ns = now if phase == "start" else 0
