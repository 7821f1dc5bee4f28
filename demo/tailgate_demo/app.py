"""A small RAG application, instrumented as a real one would be.

Its steps do real work on a tiny corpus, then sleep to take as long as the scenario says.
"""

import asyncio
import hmac
import secrets
import time
import zlib
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import replace

import numpy as np

import tailgate
from tailgate_demo import scenario
from tailgate_demo.scenario import Floats, Model, Prompt, Spread

WORDS = [
    f"{topic}-{aspect}"
    for topic in ("billing", "login", "export", "search", "backup", "invoice", "team", "api")
    for aspect in ("setup", "limits", "errors", "pricing", "history", "access", "format", "speed")
]
_DIMENSIONS = 64
_DOCUMENTS = 300
_TOP_K = 4
_CACHE_SIZE = 1000


class Application:
    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._key = secrets.token_bytes(32)
        self._documents = [" ".join(rng.choice(WORDS, 12)) for _ in range(_DOCUMENTS)]
        self._index = np.array([_vector(document) for document in self._documents])
        self._cache: dict[str, list[str]] = {}
        self._slots = asyncio.Semaphore(scenario.MODEL_SLOTS)
        self._session = secrets.token_hex(4)
        self._jobs: set[asyncio.Task[None]] = set()

    def issue_token(self, tier: str) -> str:
        return f"{tier}.{hmac.digest(self._key, tier.encode(), 'sha256').hex()}"

    def warm_cache(self, questions: list[str]) -> None:
        self._cache.update((text, self._nearest(_vector(text))) for text in questions)

    @tailgate.action("chat")
    async def chat(self, token: str, question: str) -> AsyncGenerator[str, None]:
        tier = await self._authenticate(token)
        passages = await self._retrieve(question)
        model = scenario.SMALL
        if tier == scenario.FAST_TIER:
            model = scenario.FAST
        elif self._rng.random() < scenario.HARD_QUESTION_RATE:
            model = scenario.LARGE
        async with aclosing(self._answer(model, scenario.CHAT, passages)) as answer:
            async for word in answer:
                yield word

    @tailgate.action("search")
    async def search(self, token: str, query: str) -> list[str]:
        await self._authenticate(token)
        exact, similar = await asyncio.gather(self._by_keyword(query), self._by_meaning(query))
        async with self._step("rerank"):
            wanted = _vector(query)
            return sorted({*exact, *similar}, key=lambda text: -float(_vector(text) @ wanted))

    @tailgate.action("summarize")
    async def summarize(self, token: str, title: str) -> AsyncGenerator[str, None]:
        await self._authenticate(token)
        async with self._step("fetch_document"):
            passages = self._nearest(_vector(title))[:1]
        async with aclosing(self._answer(scenario.LARGE, scenario.SUMMARY, passages)) as answer:
            async for word in answer:
                yield word

    @tailgate.action("autocomplete")
    async def autocomplete(self, token: str, typed: str) -> list[str]:
        await self._authenticate(token)
        stalls = self._rng.random() < scenario.LOOKUP_STALL_RATE
        async with self._step("prefix_lookup", stalls * scenario.LOOKUP_STALL.one(self._rng)):
            return [word for word in WORDS if word.startswith(typed[:3])]

    @tailgate.action("agent")
    async def agent(self, token: str, task: str) -> str:
        if self._rng.random() < scenario.NEW_SESSION_RATE:
            self._session = secrets.token_hex(4)
        tailgate.session(f"simulated-{self._session}")
        await self._authenticate(token)
        model, first = scenario.FAST, scenario.AGENT.input_tokens
        for turn in range(1, scenario.MOST_TURNS + 1):
            prompt = replace(scenario.AGENT, input_tokens=Spread(first.median * turn, first.sigma))
            with tailgate.llm(model.name, provider=model.provider) as call:
                chunks = call.stream(self._generate(call, model, prompt, [task]))
                reply = "".join([word async for word in chunks])
            if turn == scenario.MOST_TURNS or self._rng.random() > scenario.ANOTHER_TURN_RATE:
                break
            tool = str(self._rng.choice(scenario.TOOLS))
            with tailgate.tool(tool, arguments=str(self._rng.choice(task.split()))):
                await asyncio.sleep(scenario.STEPS[tool].one(self._rng) / 1000)
        return reply

    @tailgate.action("upload")
    async def upload(self, token: str, document: str) -> None:
        await self._authenticate(token)
        async with self._step("store_file"):
            pass
        async with self._step(scenario.JOB_SENT):
            self._jobs.add(job := asyncio.create_task(self._index_later()))
            job.add_done_callback(self._jobs.discard)

    async def _index_later(self) -> None:
        await asyncio.sleep(scenario.BROKER_WAIT.one(self._rng) / 1000)
        with tailgate.action(scenario.JOB_RUN):
            for step in scenario.JOB_STEPS:
                async with self._step(step):
                    pass

    async def _authenticate(self, token: str) -> str:
        async with self._step("auth"):
            tier = token.partition(".")[0]
            if not hmac.compare_digest(token, self.issue_token(tier)):
                raise PermissionError("the token is not valid")
        tailgate.tag({scenario.TIER: tier})
        return tier

    async def _retrieve(self, question: str) -> list[str]:
        async with self._step("cache"):
            passages = self._cache.pop(question, None)
            tailgate.tag({"cache.hit": passages is not None})
        if passages is None:
            passages = await self._by_meaning(question, scenario.RELEASES[-1].chat_search_extra_ms)
        self._cache[question] = passages
        if len(self._cache) > _CACHE_SIZE:
            del self._cache[next(iter(self._cache))]
        return passages

    async def _by_meaning(self, text: str, extra_ms: float = 0) -> list[str]:
        async with self._step("embed"):
            vector = _vector(text)
        async with self._step("ann_search", extra_ms):
            return self._nearest(vector)

    async def _by_keyword(self, query: str) -> list[str]:
        async with self._step("keyword_search"):
            words = set(query.split())
            return sorted(self._documents, key=lambda d: -len(words & set(d.split())))[:_TOP_K]

    def _nearest(self, vector: Floats) -> list[str]:
        return [self._documents[row] for row in np.argsort(-(self._index @ vector))[:_TOP_K]]

    async def _answer(
        self, model: Model, prompt: Prompt, passages: list[str]
    ) -> AsyncGenerator[str, None]:
        async with AsyncExitStack() as held:
            if model.self_hosted:
                await held.enter_async_context(tailgate.queued(self._slots))
            call = held.enter_context(tailgate.llm(model.name, provider=model.provider))
            chunks = call.stream(self._generate(call, model, prompt, passages))
            async for word in await held.enter_async_context(aclosing(chunks)):
                yield word
        async with self._step("post_processing"):
            score = self._rng.normal(model.quality, scenario.QUALITY_SIGMA)
            tailgate.score(scenario.QUALITY, min(score, 1))

    async def _generate(
        self, call: tailgate.ModelCall, model: Model, prompt: Prompt, passages: list[str]
    ) -> AsyncGenerator[str, None]:
        """The stand-in model: it recites the passages at a model's pace."""
        rng, words = self._rng, " ".join(passages).split()
        inputs, outputs = int(prompt.input_tokens.one(rng)), int(prompt.output_tokens.one(rng))
        prefill_ms = inputs * model.prefill_per_token.one(rng)
        per_token_ms = model.decode_per_token.one(rng)
        await asyncio.sleep((model.network.one(rng) + prefill_ms) / 1000)
        if rng.random() < scenario.MODEL_ERROR_RATE:
            raise scenario.ModelUnavailable
        began = time.perf_counter()
        for position in range(outputs):
            await _sleep_until(began + position * per_token_ms / 1000)
            yield words[position % len(words)] + " "
        call.usage(input_tokens=inputs, output_tokens=outputs)
        if model.self_hosted:
            call.timings(prefill_ms=prefill_ms, decode_ms=(time.perf_counter() - began) * 1000)

    @asynccontextmanager
    async def _step(self, name: str, extra_ms: float = 0) -> AsyncIterator[None]:
        with tailgate.step(name):
            ends = time.perf_counter() + (scenario.STEPS[name].one(self._rng) + extra_ms) / 1000
            yield
            await _sleep_until(ends)


def _vector(text: str) -> Floats:
    buckets = [zlib.crc32(word.encode()) % _DIMENSIONS for word in text.split()]
    counts = np.bincount(buckets, minlength=_DIMENSIONS).astype(np.float64)
    return counts / float(np.linalg.norm(counts))


async def _sleep_until(moment: float) -> None:
    await asyncio.sleep(max(0, moment - time.perf_counter()))
