"""Where an open span's code runs, and what the profiler has seen of it."""

import sys
import threading
import time
from typing import Any

from tailgate import attributes as names
from tailgate._profiling.stacks import OTHER_STACKS, folded_lines

_MAX_STACKS = 500


class _ThisThread(threading.local):
    def __init__(self) -> None:
        self.ident = threading.get_ident()
        # Asked on the thread itself: asking about one that has ended can crash the process.
        find_clock = getattr(time, "pthread_getcpuclockid", None)
        self.clock: int | None = find_clock(self.ident) if find_clock else None


class Place:
    """A thread and perhaps a task. A stream's place moves, and is nowhere between its items."""

    __slots__ = ("clock", "task", "thread")

    this_thread = _ThisThread()

    def __init__(self) -> None:
        self.arrive()

    def arrive(self) -> None:
        self.task = current_task()
        self.clock = self.this_thread.clock
        self.thread = self.this_thread.ident

    def depart(self) -> None:
        self.thread = 0

    def cpu_ns(self) -> int | None:
        try:
            return None if self.clock is None else time.clock_gettime_ns(self.clock)
        except OSError:  # the thread has ended
            return None

    @classmethod
    def after_fork(cls) -> None:
        cls.this_thread = _ThisThread()


def current_task() -> Any:
    asyncio = sys.modules.get("asyncio")
    try:
        loop = asyncio._get_running_loop() if asyncio else None
        return asyncio.current_task(loop) if asyncio and loop else None
    except AttributeError:  # asyncio is still being imported
        return None


class Watch:
    """Kept for each open span that has a budget, or lies inside one that has."""

    __slots__ = ("children", "cpu_at_start", "deadline_ns", "parent", "place", "profile")

    def __init__(self, parent: "Watch | None") -> None:
        self.parent = parent
        self.children: set[Watch] = set()
        self.profile: Profile | None = None
        self.deadline_ns = 0.0
        self.cpu_at_start: tuple[int | None, int] = (None, 0)
        shared = parent.place if parent else None
        if shared and shared.thread == threading.get_ident() and shared.task is current_task():
            self.place: Place = shared
        else:
            self.place = Place()
        if parent:
            parent.children.add(self)

    def roam(self) -> Place:
        """Give a stream a place of its own, which the steps inside it will share."""
        self.place = Place()
        self.place.depart()
        return self.place

    def places(self) -> set[Place]:
        """Where its innermost open steps are running."""
        inner = {place for child in tuple(self.children) for place in child.places()}
        place = self.place
        alive = place.thread and not (place.task is not None and place.task.done())
        return inner or ({place} if alive else set())


class Profile:
    def __init__(self, since_ns: int, cpu_at_start: tuple[int | None, int]) -> None:
        self.since_ns = self.until_ns = since_ns
        self.stacks: dict[str, int] = {}
        self.cpu_readings = dict([cpu_at_start])
        self.cpu_ns = 0
        self.blocked_ns: int | None = None  # None outside an event loop

    def add(self, stack: str, ns: int) -> None:
        if stack not in self.stacks and len(self.stacks) >= _MAX_STACKS:
            stack = OTHER_STACKS
        self.stacks[stack] = self.stacks.get(stack, 0) + ns

    def attributes(self, gc_ns: int) -> dict[str, object]:
        stacks = self.stacks.copy()
        sampled_ns = sum(stacks.values())
        times = {names.PROFILE_SAMPLED_MS: sampled_ns, names.PROFILE_GC_MS: gc_ns}
        if Place.this_thread.clock is not None:
            times[names.PROFILE_CPU_MS] = min(self.cpu_ns, sampled_ns)
            times[names.PROFILE_WAIT_MS] = max(sampled_ns - self.cpu_ns, 0)
        if self.blocked_ns is not None:
            times[names.PROFILE_LOOP_BLOCKED_MS] = min(self.blocked_ns, sampled_ns)
        in_ms = {key: round(ns / 1e6, 3) for key, ns in times.items()}
        return {names.PROFILE_STACKS: folded_lines(stacks), **in_ms}
