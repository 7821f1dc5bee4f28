"""Races an async function. A stream stays in its attempt's task to the end, because timeouts,
task groups and context variables that it has entered belong to that task.
"""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from time import perf_counter_ns
from types import AsyncGeneratorType
from typing import Any, Self

from tailgate._hedge.race import Attempt, Policy, Race, StandsIn, is_stream
from tailgate._llm.call import close_async
from tailgate._settings.log import warn_once

Call = Callable[[], Any]
Outcome = tuple[Any, BaseException | None]

_running: set[asyncio.Task[None]] = set()  # the loop holds its tasks only weakly


async def race_tasks(policy: Policy, call: Call) -> Any:
    try:
        loop = asyncio.get_running_loop()
    except RuntimeError:
        warn_once("hedge() needs asyncio; under this event loop, calls are made once")
        return await _made(call)
    race = Race(policy)
    tasks = _TaskRace(race, call, loop)
    try:
        await tasks.run()
    except BaseException as error:
        race.finish(error)
        tasks.cancel()
        raise
    winner = race.winner
    assert winner is not None
    tasks.cancel(but=winner)
    if winner.items is None or winner.error is not None:
        return race.result()
    stream = _Stream(race, winner, tasks)
    return _generator(stream) if type(winner.value) is AsyncGeneratorType else stream


async def _made(call: Call) -> Any:
    work = call()
    return work if type(work) is AsyncGeneratorType else await work


class _TaskRace:
    def __init__(self, race: Race, call: Call, loop: asyncio.AbstractEventLoop) -> None:
        self._race, self._call, self.loop = race, call, loop
        self._decided = asyncio.Event()
        self.tasks: dict[Attempt, asyncio.Task[None]] = {}
        # A future for each item that the caller wants of the winner's stream; None closes it.
        self.wanted: asyncio.Queue[asyncio.Future[Outcome] | None] = asyncio.Queue()
        self.reading = False
        self.ending: BaseException | None = None  # what ended that stream
        self.close_error: Exception | None = None

    async def run(self) -> None:
        self._start()
        timer = self.loop.call_later(self._race.policy.delay_ms / 1000, self._copy)
        try:
            await self._decided.wait()
        finally:
            timer.cancel()

    def cancel(self, but: Attempt | None = None) -> None:
        """Nobody waits for a cancelled attempt to clean up."""
        for attempt, task in self.tasks.items():
            is_closing = attempt.settled and attempt is not self._race.winner
            if attempt is not but and not is_closing and not self.loop.is_closed():
                task.cancel()

    def _copy(self) -> None:
        if not self._race.over and self._race.may_copy():
            self._start()

    def _start(self) -> None:
        attempt = self._race.enter()
        task = self.loop.create_task(self._attempt(attempt), context=attempt.context)
        self.tasks[attempt] = task
        _running.add(task)
        task.add_done_callback(_running.discard)

    async def _attempt(self, attempt: Attempt) -> None:
        race = self._race
        attempt.arrive()
        try:
            await self._answer(attempt)
        except GeneratorExit:  # the loop is gone
            raise
        except BaseException as error:
            attempt.error = error
        raised = attempt.error is not None
        race.settle(attempt)
        if race.over:
            self._decided.set()
        serves = attempt is race.winner and attempt.items is not None and not raised
        if serves:
            await self._serve(attempt.items)
        if serves or raised or race.discards(attempt):
            try:
                await close_async(attempt.value)
            except Exception as error:
                self.close_error = error if serves else self.close_error

    async def _answer(self, attempt: Attempt) -> None:
        attempt.value = await _made(self._call)
        if is_stream(attempt.value, "__anext__"):
            items = attempt.items = attempt.value
            with suppress(StopAsyncIteration):
                while not self._race.over and not attempt.answers_with(await anext(items)):
                    pass

    async def _serve(self, items: Any) -> None:
        """Read one item each time the caller asks, so that a slow reader slows the stream."""
        reply = None
        try:
            while reply := await self.wanted.get():
                self.reading = True
                item = await anext(items)
                self.reading = False
                if reply.cancelled():
                    raise asyncio.CancelledError
                reply.set_result((item, None))
        except GeneratorExit:
            raise
        except BaseException as error:
            self.reading, self.ending = False, error
            if reply is None or reply.done():
                reply = None if self.wanted.empty() else self.wanted.get_nowait()
            if reply is not None and not reply.done():
                reply.set_result((None, error))


class _Stream(StandsIn):
    def __init__(self, race: Race, winner: Attempt, tasks: _TaskRace) -> None:
        super().__init__(race, winner)
        self._tasks = tasks
        self._open = True

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        if not self._open:
            raise StopAsyncIteration
        if self._winner.head:
            return self._winner.head.pop()
        tasks = self._tasks
        try:
            if tasks.ending is not None:
                raise tasks.ending
            reply: asyncio.Future[Outcome] = tasks.loop.create_future()
            tasks.wanted.put_nowait(reply)
            item, error = await reply
            if error is not None:
                raise error
        except BaseException as error:
            self._open = False
            self._race.finish(error)
            if tasks.ending is None:  # the caller was cancelled
                tasks.cancel()
            raise
        self._read_ns = perf_counter_ns()
        return item

    async def aclose(self) -> None:
        if not self._open:
            return
        self._open, tasks = False, self._tasks
        try:
            if tasks.reading:  # closed by another task, in mid-read
                tasks.cancel()
            tasks.wanted.put_nowait(None)
            await asyncio.wait([tasks.tasks[self._winner]])
        finally:
            self._race.finish(GeneratorExit())
        if tasks.close_error is not None:
            raise tasks.close_error

    close = aclose

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def __del__(self) -> None:
        if self._open:
            self._race.finish(GeneratorExit(), self._read_ns)
            with suppress(RuntimeError):  # the loop has closed
                self._tasks.loop.call_soon_threadsafe(self._tasks.wanted.put_nowait, None)


async def _generator(stream: _Stream) -> AsyncGenerator[Any, None]:
    async with stream:
        async for item in stream:
            yield item
