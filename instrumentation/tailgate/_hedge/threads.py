"""Races a function that is not async. Both attempts run on workers, so the caller can leave."""

import threading
from collections.abc import Callable, Generator
from contextlib import suppress
from time import perf_counter_ns
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any, Self

from tailgate._hedge.race import Attempt, Policy, Race, StandsIn, is_stream

Call = Callable[[], Any]


class NotStarted(Exception):
    """The function only made a coroutine or an async generator, which tasks must race."""

    def __init__(self, work: Any) -> None:
        self.work = work


def race_threads(policy: Policy, call: Call) -> Any:
    race = Race(policy)
    try:
        _ThreadRace(race, call).run()
    except BaseException as error:  # such as KeyboardInterrupt
        race.finish(error)
        raise
    winner = race.winner
    assert winner is not None
    if type(winner.value) in (CoroutineType, AsyncGeneratorType):
        race.withdraw()
        raise NotStarted(winner.value)
    if winner.items is None or winner.error is not None:
        return race.result()
    stream = _Stream(race, winner)
    return _generator(stream) if type(winner.value) is GeneratorType else stream


class _ThreadRace:
    def __init__(self, race: Race, call: Call) -> None:
        self._race, self._call = race, call
        self._lock = threading.Lock()
        self._decided = threading.Event()

    def run(self) -> None:
        race = self._race
        first = race.enter()
        if not race.workers.start(lambda: self._attempt(first)):
            race.note_copy("no_thread")
            self._attempt(first)
        elif not self._decided.wait(race.policy.delay_ms / 1000):
            with self._lock:
                if not race.over and race.may_copy():
                    second = race.enter()
                    if not race.workers.start(lambda: self._attempt(second)):
                        race.attempts.pop()
                        race.note_copy("no_thread")
            self._decided.wait()

    def _attempt(self, attempt: Attempt) -> None:
        race = self._race
        attempt.arrive()
        try:
            attempt.context.run(self._answer, attempt)
        except BaseException as error:
            attempt.error = error
        raised = attempt.error is not None
        with self._lock:
            race.settle(attempt)
            if race.over:
                self._decided.set()
        if raised or race.discards(attempt):
            with suppress(BaseException):
                attempt.context.run(_close, attempt.value)

    def _answer(self, attempt: Attempt) -> None:
        attempt.value = self._call()
        if not is_stream(attempt.value, "__next__"):
            return
        items = attempt.value
        try:
            while not self._race.over and not attempt.answers_with(next(items)):
                pass
        except StopIteration as stop:
            items = _ended(stop.value)
        attempt.items = items


class _Stream(StandsIn):
    """The rest is read on the caller's thread, within the winner's context."""

    _reading = False

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        winner = self._winner
        if winner.head:
            return winner.head.pop()
        winner.arrive()
        self._reading = True
        try:
            item = winner.context.run(next, winner.items)
        except BaseException as error:
            self._race.finish(error)
            winner.items = _ended(None)
            raise
        finally:
            self._reading = False
        self._read_ns = perf_counter_ns()
        return item

    def close(self) -> None:
        self._end(0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        with suppress(Exception):
            self._end(self._read_ns)

    def _end(self, end_ns: int) -> None:
        winner = self._winner
        winner.head.clear()
        winner.items = _ended(None)
        # Another thread may be reading, and a context admits only one.
        context = winner.context.copy() if self._reading else winner.context
        try:
            context.run(_close, winner.value)
        finally:
            self._race.finish(GeneratorExit(), end_ns)


def _generator(stream: _Stream) -> Generator[Any, None, Any]:
    return (yield from stream)


def _ended(value: Any) -> Generator[Any, None, Any]:
    yield from ()
    return value


def _close(value: Any) -> None:
    if close := getattr(value, "close", None):
        close()
