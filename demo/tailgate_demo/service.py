"""Run the sample application under its own traffic until it is stopped or its parent dies.

python -m tailgate_demo.service --endpoint http://127.0.0.1:4318
"""

import argparse
import asyncio
import os
import signal
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

import numpy as np

import tailgate
from tailgate_demo import scenario
from tailgate_demo.app import WORDS, Application

_OPENING_BURST = ("autocomplete", "search", "chat", "chat", "chat", "summarize", "agent", "upload")
_BURST_GAP_S = 0.15
_WATCH_EVERY_S = 0.2
_POPULAR_QUESTIONS = 20


class Users:
    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._app = Application(rng)
        self._popular = [self._new_question() for _ in range(_POPULAR_QUESTIONS)]
        self._app.warm_cache(self._popular)

    async def arrive(self) -> None:
        rates = scenario.REQUESTS_PER_S
        async with asyncio.TaskGroup() as requests:
            for action in _OPENING_BURST:
                requests.create_task(self._request(action))
                await asyncio.sleep(_BURST_GAP_S)
            while True:
                await asyncio.sleep(self._rng.exponential(1 / sum(rates.values())))
                requests.create_task(self._request(self._pick(rates)))

    async def _request(self, action: str) -> None:
        token = self._app.issue_token(self._pick(scenario.TIERS))
        is_popular = self._rng.random() < scenario.CACHE_HIT_RATE
        text = str(self._rng.choice(self._popular)) if is_popular else self._new_question()
        reply = getattr(self._app, action)(token, text)
        with suppress(scenario.ModelUnavailable):
            await (self._read(reply) if isinstance(reply, AsyncGenerator) else reply)

    async def _read(self, answer: AsyncGenerator[str, None]) -> None:
        leaves = self._rng.random() < scenario.CANCEL_RATE
        async with aclosing(answer):
            async for _ in answer:
                if leaves and self._rng.random() < 0.1:
                    return

    def _new_question(self) -> str:
        return " ".join(self._rng.choice(WORDS, 5))

    def _pick(self, weights: dict[str, float]) -> str:
        shares = np.array(list(weights.values()))
        return str(self._rng.choice(list(weights), p=shares / shares.sum()))


async def _serve(parent: int) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    traffic = asyncio.create_task(Users(np.random.default_rng()).arrive())
    while not stop.is_set() and os.getppid() == parent and not traffic.done():
        await asyncio.sleep(_WATCH_EVERY_S)
    traffic.cancel()
    with suppress(asyncio.CancelledError):
        await traffic


def _forget_users_settings() -> None:
    """Nothing simulated may reach the user's own back end, or carry its keys."""
    for key in list(os.environ):
        if key.upper().startswith(("OTEL_", "TAILGATE_")) or key.upper().endswith("_PROXY"):
            del os.environ[key]


def main() -> None:
    parent = os.getppid()
    parser = argparse.ArgumentParser(description="Send simulated traffic to a collector.")
    parser.add_argument("--endpoint", required=True, help="the collector's OTLP/HTTP URL")
    endpoint = parser.parse_args().endpoint
    _forget_users_settings()
    region = next(iter(scenario.REGIONS))
    tailgate.init(endpoint=endpoint, resource=scenario.resource(scenario.RELEASES[-1], region))
    asyncio.run(_serve(parent))
    tailgate.flush(2)


if __name__ == "__main__":
    main()
