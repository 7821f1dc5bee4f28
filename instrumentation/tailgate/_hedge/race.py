"""One hedged call: who wins, and what is recorded. Threads and tasks both race by these rules."""

import contextvars
import os
from dataclasses import dataclass
from time import perf_counter_ns
from types import AsyncGeneratorType, GeneratorType
from typing import Any

from tailgate import attributes as names
from tailgate._core.context import current, switch
from tailgate._core.span import Span, Spec
from tailgate._core.state import state
from tailgate._frames.chunks import classify
from tailgate._frames.flags import CONTENT, FAILED, REASONING
from tailgate._frames.wire import Splitter
from tailgate._hedge.allowance import Allowance
from tailgate._hedge.workers import Workers

_MAX_HEAD = 1000  # chunks without content, after which a stream counts as having answered


@dataclass(frozen=True)
class Policy:
    identity: str  # hedges with the same identity and limits share those limits
    delay_ms: float
    max_extra: float
    max_threads: int
    spec: Spec
    attempt_specs: tuple[Spec, Spec]


_MAX_LIMITS = 1024
_known: dict[tuple[str, float, int], tuple[Allowance, Workers]] = {}


def _limits(identity: str, max_extra: float, max_threads: int) -> tuple[Allowance, Workers]:
    """Kept apart from the decorator, which an application may apply afresh in each request."""
    key = identity, max_extra, max_threads
    if found := _known.get(key):
        return found
    if len(_known) >= _MAX_LIMITS:
        _known.clear()
    # Threads that come first together must end up with the same pair.
    return _known.setdefault(key, (Allowance(max_extra), Workers(max_threads)))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_known.clear)


class Attempt:
    def __init__(self, spec: Spec, parent: Span | None) -> None:
        self.context = contextvars.copy_context()
        self.span: Span | None = None
        self.value: Any = None
        self.error: BaseException | None = None
        self.settled = False
        self.items: Any = None  # a stream's iterator
        self.head: list[Any] = []  # what it gave up to its first token
        self._failed_in_stream = False
        if parent is not None:
            outer = parent.inner(current())
            self.span = Span(spec, outer)
            self.context.run(switch, self.span.inner(outer))
        self._place = self.span.watch.roam() if self.span and self.span.watch else None

    @property
    def failed(self) -> bool:
        return self.error is not None or self._failed_in_stream

    def arrive(self) -> None:
        """Tell the profiler that the attempt's code now runs here."""
        if self._place is not None:
            self._place.arrive()

    def answers_with(self, item: Any) -> bool:
        """Keep a stream's early item, and say whether it is the first token."""
        self.head.append(item)
        flags = 0
        try:
            piece = item.encode(errors="replace") if isinstance(item, str) else item
            is_body = isinstance(piece, bytes)
            for chunk in Splitter().feed(piece, ends_line=True) if is_body else [item]:
                flags |= classify(chunk)
        except Exception:
            flags = CONTENT
        self._failed_in_stream |= bool(flags & FAILED)
        # A model that has begun to reason has not stalled, and two of them would bill twice.
        return bool(flags & (REASONING | CONTENT)) or len(self.head) >= _MAX_HEAD


class Race:
    """Not thread-safe: threads use it under a lock."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.allowance, self.workers = _limits(
            policy.identity, policy.max_extra, policy.max_threads
        )
        self.allowance.earn()
        self.span = None if state.off else Span(policy.spec, current())
        self.attempts: list[Attempt] = []
        self.winner: Attempt | None = None
        self.over = False

    def enter(self) -> Attempt:
        attempt = Attempt(self.policy.attempt_specs[len(self.attempts)], self.span)
        self.attempts.append(attempt)
        return attempt

    def may_copy(self) -> bool:
        allowed = self.allowance.spend()
        self.note_copy("sent" if allowed else "capped")
        return allowed

    def note_copy(self, what: str) -> None:
        if self.span:
            self.span.mark(names.HEDGE_COPY, what)

    def settle(self, attempt: Attempt) -> None:
        """An attempt has answered or failed. A failure stands only when no other is running."""
        attempt.settled = True
        if self.over:
            return
        if attempt.failed and not all(other.settled for other in self.attempts):
            if attempt.span:
                attempt.span.mark(names.RACE_LOSER, True)
                attempt.span.finish(attempt.error)
            return
        self.winner, self.over = attempt, True
        if self.span and not attempt.failed:
            self.span.mark(names.HEDGE_WINNER, self.attempts.index(attempt) + 1)
            self.span.mark(names.HEDGE_ANSWER_MS, self.span.elapsed_ms())
            if attempt.items is not None:
                self.span.mark(names.HEDGE_STREAM, True)
        for other in self.attempts:
            if other is not attempt and other.span:
                # The wait for it ends now, even where its thread runs on.
                other.span.mark(names.RACE_LOSER, True)
                other.span.finish(GeneratorExit())

    def discards(self, attempt: Attempt) -> bool:
        """Whether nobody will be handed this attempt's value."""
        return self.winner is None or self.winner.value is not attempt.value

    def finish(self, error: BaseException | None = None, end_ns: int = 0) -> None:
        self.over = True
        if self.span:
            end_ns = end_ns or perf_counter_ns()
            for span in (*(attempt.span for attempt in self.attempts), self.span):
                if span:
                    span.finish(error, end_ns)

    def withdraw(self) -> None:
        """Nothing was sent, so nothing is recorded or earned."""
        self.allowance.earn(-1)
        for span in (*(attempt.span for attempt in self.attempts), self.span):
            if span and span.watch and state.profiler and not span.end_ns:
                state.profiler.end(span, span.watch)

    def result(self) -> Any:
        """End a race that gave no stream, with the winner's value or error."""
        assert self.winner is not None
        error, self.winner.error = self.winner.error, None
        self.finish(error)
        if error is None:
            return self.winner.value
        try:
            raise error
        finally:
            del error  # it refers back to this frame


def is_stream(value: object, advance: str) -> bool:
    """Generators and clients' streams. A file or a cursor can be iterated too, but is a value."""
    kind = type(value)
    return hasattr(kind, advance) and (
        kind in (GeneratorType, AsyncGeneratorType)
        or (kind.__name__.endswith(("Stream", "StreamWrapper")) and not hasattr(kind, "read"))
    )


class StandsIn:
    """Passes for a client's stream, whose first chunks have been taken from it already."""

    def __init__(self, race: Race, winner: Attempt) -> None:
        self._race, self._winner = race, winner
        self._read_ns = perf_counter_ns()
        winner.head.reverse()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._winner.value)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_winner").value, name)
