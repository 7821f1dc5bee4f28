"""Sends each request when it is due, and never waits for an answer to do so."""

import asyncio
import gc
import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from time import perf_counter_ns

from tailgate_budgets import TailgateError
from tailgate_load import schedule
from tailgate_load.interrupts import Interrupts
from tailgate_load.log import Log
from tailgate_load.plan import MAX_REQUESTS, Plan
from tailgate_load.targets.exchange import ABANDONED, TIMEOUT, Exchange, Target

_TICK_S = 0.1
_HOPELESS_LAG_S = 10
_MOST_PROBES = 3


@dataclass
class Generator:
    plan: Plan
    target: Target
    bodies: int
    interrupts: Interrupts
    warm_up: Log = field(default_factory=Log)
    measured: Log = field(default_factory=Log)
    start_ns: int = 0  # when the warm-up ends
    seconds: float = 0  # for which it has sent since
    ending: str | None = None  # why it stopped sending
    in_flight: set[asyncio.Task[None]] = field(default_factory=set)
    _ids: random.Random = field(default_factory=random.Random)

    @property
    def warm_up_name(self) -> str:
        return f"{self.plan.name}/warm-up"

    def stop(self, ending: str) -> None:
        self.ending = self.ending or ending

    async def run(self, tick: Callable[[], None]) -> None:
        """`tick` is called several times a second, and may `stop` the run."""
        await self.target.open()
        watching = asyncio.create_task(self._watch(tick))
        try:
            await self._probe()
            gc.freeze()  # a full collection over every library's objects would pause the sending
            await self._send_all()
            await self._drain()
        finally:
            gc.unfreeze()
            watching.cancel()
            await self.target.close()

    async def _watch(self, tick: Callable[[], None]) -> None:
        while True:
            await asyncio.sleep(_TICK_S)
            if self.interrupts.count:
                self.stop("interrupted")
            if self.interrupts.count > 1 or (self.interrupts.count and not len(self.measured)):
                for task in self.in_flight:
                    task.cancel()
            tick()

    async def _probe(self) -> None:
        """One request alone finds a wrong target at once, and waits out an earlier backlog."""
        for _ in range(_MOST_PROBES if self.plan.sweep else 1):
            exchange = self._launch(self.warm_up, perf_counter_ns())
            await self._drain()
            if exchange.refusal:
                raise TailgateError(exchange.refusal)
            if exchange.error != TIMEOUT:
                return
        raise TailgateError(
            f"{self.target.label} did not answer one request within {self.plan.timeout_s:g} s; "
            "check that it is running, or raise --timeout"
        )

    async def _send_all(self) -> None:
        early = schedule.warm_up_times(self.plan)
        self.start_ns = perf_counter_ns() + round((0.005 - min(early, default=0)) * 1e9)
        await self._send(early, self.warm_up)
        await self._send(schedule.measured_times(self.plan), self.measured)
        self.stop("arrivals")

    async def _send(self, times: Iterable[float], log: Log) -> None:
        plan = self.plan
        most, longest_s = plan.requests or MAX_REQUESTS, plan.longest_s
        for at in times:
            if len(self.measured) >= most:
                self.seconds = min(at, longest_s)
                self.stop("requests")
            elif at >= longest_s:
                self.seconds = longest_s
                self.stop("duration")
            due_ns = self.start_ns + round(at * 1e9)
            while not self.ending and (early_ns := due_ns - perf_counter_ns()) > 0:
                await asyncio.sleep(min(early_ns / 1e9, _TICK_S))
            if len(log) % 64 == 63:  # far behind, it would otherwise never let a request go out
                await asyncio.sleep(0)
            if perf_counter_ns() - due_ns > _HOPELESS_LAG_S * 1e9:
                self.stop("behind")
            if len(self.in_flight) >= plan.max_in_flight:
                self.stop("in_flight")
            if self.ending:
                return
            self._launch(log, due_ns)
            self.seconds = max(at, 0)

    def _launch(self, log: Log, due_ns: int) -> Exchange:
        exchange = Exchange(
            body=self._next_body(log),
            trace_id=self._ids.getrandbits(128) or 1,
            span_id=self._ids.getrandbits(64) or 1,
            run=self.plan.name if log is self.measured else self.warm_up_name,
            due_ns=due_ns,
        )
        task = asyncio.create_task(self._exchange(exchange, log, log.begin(exchange)))
        self.in_flight.add(task)
        task.add_done_callback(self.in_flight.discard)
        return exchange

    def _next_body(self, log: Log) -> int:
        """The warm-up takes them from the end, so that it fills no cache with the run's first."""
        return (len(log) if log is self.measured else -1 - len(log)) % self.bodies

    async def _exchange(self, exchange: Exchange, log: Log, row: int) -> None:
        now = log.sent_ns[row] = perf_counter_ns()
        try:
            async with asyncio.timeout(self.plan.timeout_s - (now - exchange.due_ns) / 1e9):
                await self.target.send(exchange)
        except TimeoutError:
            exchange.error = TIMEOUT
        except asyncio.CancelledError:
            exchange.error = ABANDONED
        except Exception as error:
            exchange.error = type(error).__name__
        log.finish(row, exchange)

    async def _drain(self) -> None:
        while self.in_flight:
            await asyncio.wait(self.in_flight)
