"""Follows one call of a wrapped client, from its request to the end of its stream."""

from collections.abc import AsyncGenerator, Callable, Generator, Iterable
from time import perf_counter_ns
from typing import Any

from opentelemetry.context import Context

from tailgate import attributes as names
from tailgate._clients.attempts import ATTEMPTS, Attempts
from tailgate._clients.target import EMBEDDINGS, Target
from tailgate._core.context import OWN_SPAN, Values, current, switch
from tailgate._core.state import ignore
from tailgate._core.streams import Relay
from tailgate._llm.call import CallSpan, close_async
from tailgate._llm.tokens import TokenClock
from tailgate._llm.usage import reported_or_nothing
from tailgate._settings.log import warn_once

Observer = Callable[[Any], None]


def enclosing_call(target: Target, outer: Values) -> CallSpan | None:
    """The `llm` block that already stands for this call, if any."""
    span = outer.get(OWN_SPAN)
    if not isinstance(span, CallSpan) or span.watched or span.end_ns:
        return None
    theirs, ours = (
        s.attributes[names.OPERATION] in (EMBEDDINGS, "rerank") for s in (span.spec, target.spec)
    )
    return span if theirs == ours else None


class Watch(Relay):
    """Entered while the request is sent. Dropping it ends a call that is still open."""

    span: CallSpan

    def __init__(self, target: Target, outer: Values) -> None:
        block = enclosing_call(target, outer)
        span = block or CallSpan(target.spec, outer, {})
        span.watched = True
        for key in target.spec.attributes.keys() - span.spec.attributes.keys():
            span.facts[key] = target.spec.attributes[key]
        span.facts["server.address"] = target.host
        self.ended = False
        self.fetching = False  # the library is reading, and will tell us how that ends
        self.before_end: Callable[[], None] = ignore  # once the source is exhausted
        self.after_end: Callable[[], None] = ignore
        self.clock = TokenClock(span.facts)
        self.attempts = Attempts(span, target.propagate)
        self._in_block = block is not None
        Relay.__init__(self, span, outer, streaming=False)
        self.context = Context({**self.context, ATTEMPTS: self.attempts})

    def __enter__(self) -> None:
        self._caller = self.resume()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.paused_ns = perf_counter_ns()
        if current().get(ATTEMPTS) is self.attempts:  # not when collected from another task
            switch(self._caller)
        if error is None:
            return
        if self._in_block and not self.span.outlives_block:
            # The block may catch this and try again.
            self.ended, self.span.watched, self.span.clock = True, False, None
        else:
            self.end(error)

    def hand_over(self, follow: Callable[["Watch", Any], None], result: Any) -> None:
        """The request has been answered, and `follow` takes it from here."""
        try:
            follow(self, result)
        except Exception as error:
            warn_once(f"cannot follow a {type(result).__name__}: {type(error).__name__}")
            self.end()

    def expect_stream(self) -> None:
        self.span.clock = self.clock

    def respond(self, response: object) -> None:
        """End a call whose answer came in one piece."""
        self.span.facts.update(reported_or_nothing(response))
        self.end()

    def end(self, error: BaseException | None = None, end_ns: int = 0) -> None:
        if not self.ended:
            self.ended = self.clock.reading = True
            if error is not None or not self._in_block or self.span.outlives_block:
                self.span.finish(error, end_ns)
            self.after_end()

    def abandon(self) -> None:
        """The application stopped reading, so its wait ended with the last chunk that it got."""
        error = None if self.clock.complete or self.span.clock else GeneratorExit()
        self.end(error, max(self.clock.last_chunk_ns, self.paused_ns) if self.paused_ns else 0)

    __del__ = abandon

    def read(
        self, source: Any, observe: Observer, head: Iterable[Any] = ()
    ) -> Generator[Any, None, None]:
        """Pass on `head`, which was taken from `source` already, and then the rest."""
        self.clock.reading = True
        try:
            for chunk in head:
                observe(chunk)
                yield chunk
            self.fetching = True
            for chunk in source:
                observe(chunk)
                self.fetching = False
                yield chunk
                self.fetching = True
        except GeneratorExit:
            self.abandon()
            if close := getattr(source, "close", None):
                close()
            raise
        except BaseException as error:
            self.end(error)
            raise
        self._exhausted()

    async def read_async(
        self, source: Any, observe: Observer, head: Iterable[Any] = ()
    ) -> AsyncGenerator[Any, None]:
        self.clock.reading = True
        try:
            for chunk in head:
                observe(chunk)
                yield chunk
            self.fetching = True
            async for chunk in source:
                observe(chunk)
                self.fetching = False
                yield chunk
                self.fetching = True
        except GeneratorExit:
            self.abandon()
            await close_async(source)
            raise
        except BaseException as error:
            self.end(error)
            raise
        self._exhausted()

    def _exhausted(self) -> None:
        if not self.ended:
            self.before_end()
            self.clock.exhausted()
            self.end()
