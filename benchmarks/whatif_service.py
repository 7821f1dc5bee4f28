"""The service that benchmarks/whatif.py changes: real tasks, semaphores and SDK, simulated work.

A request's draws depend only on its number, so it does the same work in every variant.
"""

import asyncio
from contextlib import nullcontext
from dataclasses import dataclass
from random import Random

import tailgate

HOLD_MS = 160  # about the mean time for which a request holds a slot
SLOTS = 3


@dataclass(frozen=True)
class Variant:
    search: float = 1  # factors on steps
    decode: float = 1
    rerank: bool = True
    together: bool = False
    tools: int = 0
    answer_share: float = 1
    max_tokens: int = 10**6
    reasoning: bool = True
    hit_rate: float = 0.2
    prefix_rate: float = 0.2  # of calls; a hit covers PREFIX of the prompt
    streams: bool = True
    cold_rate: float = 0
    utilisation: float | None = None  # of SLOTS slots, before any change; None is no queue
    slots: int = SLOTS

    def arrivals(self, count: int, seed: int) -> list[float]:
        rate = self.utilisation * SLOTS * 1000 / HOLD_MS if self.utilisation else 10
        random, moment = Random(seed), 0.0
        return [moment := moment + random.expovariate(1) / rate for _ in range(count)]


PREFIX = 0.9


class Draws:
    def __init__(self, number: int, seed: int) -> None:
        random = Random(f"{seed} {number}")
        spreads = {
            "auth": (10, 0.3),
            "embed": (25, 0.3),
            "ann_search": (80, 0.5),
            "keyword_search": (80, 0.4),
            "profile": (50, 0.4),
            "history": (60, 0.4),
            "rerank": (60, 0.3),
            "prompt": (1000, 0.4),
            "thinking": (30, 0.5),
            "answer": (60, 0.5),
            "pace": (1, 0.1),
            "warm_up": (500, 0.2),
        } | {f"tool{n}": (40, 0.4) for n in range(4)}
        self.of = {name: m * random.lognormvariate(0, s) for name, (m, s) in spreads.items()}
        self.hit, self.prefix, self.cold, self.other = (random.random() for _ in range(4))


async def work(step: str, ms: float) -> None:
    with tailgate.step(step):
        await asyncio.sleep(ms / 1000)


class Service:
    def __init__(self, name: str, variant: Variant) -> None:
        self.name, self.variant = name, variant
        self.slots = asyncio.Semaphore(variant.slots)

    async def serve(self, draws: Draws) -> None:
        queues = self.variant.utilisation is not None
        if queues and draws.other < 0.2:  # a second action shares the queue
            with tailgate.action(f"{self.name} batch"):
                async with self.slot():
                    await work("summarize", HOLD_MS * draws.of["pace"])
            return
        with tailgate.action(self.name):
            await (self.queued_chat if queues else self.chat)(draws)

    def slot(self):
        has_queue = self.variant.utilisation is not None
        return tailgate.queued(self.slots, f"queue {self.name}") if has_queue else nullcontext()

    async def queued_chat(self, draws: Draws) -> None:
        await work("auth", draws.of["auth"])
        if not self.is_cached(draws):
            async with self.slot():
                await self.generate(draws, 0.56)
        await work("post_processing", draws.of["embed"])

    async def chat(self, draws: Draws) -> None:
        variant, ms = self.variant, draws.of
        if is_cold := draws.cold < variant.cold_rate:
            tailgate.tag({"faas.coldstart": True})
        await work("auth", ms["auth"] + ms["warm_up"] * is_cold)
        if self.is_cached(draws):
            tailgate.first_token()
            return
        await asyncio.gather(self.vector_search(ms), work("keyword_search", ms["keyword_search"]))
        tools = [("tool", ms[f"tool{n}"]) for n in range(variant.tools)]
        lookups = tools or [(step, ms[step]) for step in ("profile", "history")]
        if variant.together:
            await asyncio.gather(*(work(*lookup) for lookup in lookups))
        else:
            for lookup in lookups:
                await work(*lookup)
        if variant.rerank:
            await work("rerank", ms["rerank"])
        await self.generate(draws, 1)
        tailgate.first_token()  # counts only if nothing was streamed

    def is_cached(self, draws: Draws) -> bool:
        with tailgate.step("cache"):
            tailgate.tag({"cache.hit": (hit := draws.hit < self.variant.hit_rate)})
        return hit

    async def vector_search(self, ms: dict[str, float]) -> None:
        await work("embed", ms["embed"])
        await work("ann_search", ms["ann_search"] * self.variant.search)

    async def generate(self, draws: Draws, speed: float) -> None:
        variant, ms = self.variant, draws.of
        prompt, thinking = round(ms["prompt"]), round(ms["thinking"]) * variant.reasoning
        cached = round(prompt * PREFIX) * (draws.prefix < variant.prefix_rate)
        answer = min(max(round(ms["answer"] * variant.answer_share), 2), variant.max_tokens)
        second = ms["pace"] * speed / 1000

        async def chunks():
            await asyncio.sleep((20 + 0.12 * (prompt - cached)) * second)
            if thinking:
                yield {"choices": [{"delta": {"reasoning_content": "hm"}}]}
                await asyncio.sleep(2.2 * thinking * second)
            yield {"choices": [{"delta": {"content": "first"}}]}
            await asyncio.sleep(2.2 * (answer - 1) * second * variant.decode)
            yield {"choices": [{"delta": {"content": "last"}}]}

        with tailgate.llm("simulated") as call:
            async for chunk in call.stream(chunks()) if variant.streams else chunks():
                if variant.streams and "content" in chunk["choices"][0]["delta"]:
                    tailgate.first_token()
            call.usage(
                input_tokens=prompt,
                cached_tokens=cached,
                output_tokens=answer + thinking,
                reasoning_tokens=thinking,
            )


async def run(variants: dict[str, Variant], count: int, seed: int) -> list[float]:
    """All at once in one loop. Returns how late each request was sent, in seconds."""
    lags = []
    draws, loop = [Draws(number, seed) for number in range(count)], asyncio.get_running_loop()

    async def drive(service: Service) -> None:
        began = loop.time() + Random(service.name).random()  # or all would wake together
        async with asyncio.TaskGroup() as requests:
            for moment, own in zip(service.variant.arrivals(count, seed), draws, strict=True):
                await asyncio.sleep(began + moment - loop.time())
                lags.append(loop.time() - began - moment)
                requests.create_task(service.serve(own))

    await asyncio.gather(*(drive(Service(*pair)) for pair in variants.items()))
    return lags
