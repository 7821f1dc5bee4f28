"""From a question to a streamed answer: cache, retrieval, the model, and a score."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import NamedTuple

from cachetools import TTLCache
from openai import AsyncOpenAI
from pydantic import BaseModel, Field

import tailgate

from .corpus import KEYWORDS, keyword_share
from .retrieval import Library
from .settings import Settings

SHORTEST_ANSWER, FULL_ANSWER = 16, 40  # in tokens
INSTRUCTION = "Answer in one sentence, from the notes."


class Question(BaseModel, extra="forbid"):
    question: str = Field(min_length=1, max_length=1000)
    k: int = Field(2, ge=1, le=16)
    max_tokens: int | None = Field(None, ge=1, le=512)
    cache: bool = True


class Answer(NamedTuple):
    text: str
    passages: list[str]


class Answerer:
    def __init__(self, settings: Settings, library: Library) -> None:
        self._settings, self._library = settings, library
        self._slots = asyncio.Semaphore(settings.model_slots)
        self._cache = TTLCache[tuple[str, int, int | None], Answer](maxsize=1000, ttl=600)
        self.client = tailgate.wrap(
            AsyncOpenAI(base_url=str(settings.model_url), api_key=settings.model_key, timeout=120)
        )

    async def answer(self, asked: Question) -> AsyncGenerator[str, None]:
        key = (asked.question, asked.k, asked.max_tokens)
        with tailgate.step("cache"):
            cached = self._cache.get(key) if asked.cache else None
            tailgate.tag({"cache.hit": cached is not None})
        if cached:
            score(asked.question, cached)
            yield cached.text
            return

        # `to_thread` keeps the request as the steps' parent. A pool needs `tailgate.carry`.
        passages = await asyncio.to_thread(self._library.search, asked.question, asked.k)
        text = ""
        async with tailgate.queued(self._slots):
            max_tokens = asked.max_tokens or self._affordable_tokens()
            shortened = asked.max_tokens is None and max_tokens < FULL_ANSWER
            tailgate.tag(shortened=shortened)
            async with aclosing(self._generate(asked.question, passages, max_tokens)) as pieces:
                async for piece in pieces:
                    text += piece
                    yield piece

        answer = Answer(text, passages)
        score(asked.question, answer)
        if not shortened:
            self._cache[key] = answer

    def _affordable_tokens(self) -> int:
        """A request that waited long gets a shorter answer, which also drains the queue."""
        affordable = tailgate.remaining() * self._settings.tokens_per_second
        return int(max(SHORTEST_ANSWER, min(FULL_ANSWER, affordable)))

    async def _generate(
        self, question: str, passages: list[str], max_tokens: int
    ) -> AsyncGenerator[str, None]:
        notes = "\n".join(passages)
        stream = await self.client.chat.completions.create(
            model=self._settings.model,
            messages=[
                {"role": "system", "content": INSTRUCTION},
                {"role": "user", "content": f"Notes:\n{notes}\n\nQuestion: {question}"},
            ],
            max_tokens=max_tokens,
            temperature=0,
            stream=True,
            stream_options={"include_usage": True},
        )
        async with stream:  # closing it stops the model when the caller leaves
            async for chunk in stream:
                if chunk.choices and (piece := chunk.choices[0].delta.content):
                    yield piece


def score(question: str, answer: Answer) -> None:
    if keywords := KEYWORDS.get(question):
        with tailgate.step("post_processing"):
            tailgate.score("retrieval", keyword_share(keywords, "\n".join(answer.passages)))
            tailgate.score("answer", keyword_share(keywords, answer.text))
