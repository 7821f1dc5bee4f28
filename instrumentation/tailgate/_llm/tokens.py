"""When the tokens of one stream arrived."""

from time import perf_counter_ns
from typing import Any

from tailgate import attributes as names
from tailgate._core.chunks import CONTENT, DETAILS, FAILED, LAST, REASONING, classify
from tailgate._llm.usage import reported
from tailgate._settings.log import warn_once


class TokenClock:
    def __init__(self, facts: dict[str, Any]) -> None:
        self.facts = facts  # usage and the server's timings are added as they come
        self.reading = False
        self.complete = False
        self.failed = False
        self.last_chunk_ns = 0
        self._first_chunk_ns = 0
        self._first_reasoning_ns = 0
        self._first_token_ns = 0
        self._last_token_ns = 0
        self._longest_gap_ns = 0
        self._content_chunks = 0

    def observe(self, chunk: Any) -> None:
        now = self.last_chunk_ns = perf_counter_ns()
        try:
            flags = classify(chunk)
            if flags != CONTENT or not self._first_token_ns:
                self._observe_rare(chunk, flags, now)
                if not flags & CONTENT:
                    return
        except Exception as error:
            warn_once(f"cannot read a {type(chunk).__name__} chunk: {type(error).__name__}")
            return
        if now - self._last_token_ns > self._longest_gap_ns:
            self._longest_gap_ns = now - self._last_token_ns
        self._last_token_ns = now
        self._content_chunks += 1

    def _observe_rare(self, chunk: Any, flags: int, now: int) -> None:
        is_first = not self._first_chunk_ns
        if is_first:
            self._first_chunk_ns = now
        if not self._first_token_ns:
            if flags & CONTENT:
                self._first_token_ns = self._last_token_ns = now
            elif flags & REASONING and not self._first_reasoning_ns:
                self._first_reasoning_ns = now
        self.complete |= bool(flags & LAST)
        self.failed |= bool(flags & FAILED)
        if flags & DETAILS or (is_first and not isinstance(chunk, str | bytes)):
            self.facts.update(reported(chunk))

    def timings(self, start_ns: int) -> dict[str, Any]:
        moments = {
            names.CALL_FIRST_REASONING_MS: self._first_reasoning_ns,
            names.CALL_FIRST_TOKEN_MS: self._first_token_ns,
            names.CALL_LAST_TOKEN_MS: self._last_token_ns,
        }
        found: dict[str, Any] = {key: (ns - start_ns) / 1e6 for key, ns in moments.items() if ns}
        found[names.REQUEST_STREAM] = True
        if self._first_chunk_ns:
            sent_s = self.facts.get(names.CALL_SENT_MS, 0) / 1e3
            found[names.TIME_TO_FIRST_CHUNK] = (self._first_chunk_ns - start_ns) / 1e9 - sent_s
        if self._content_chunks > 1:
            found[names.CALL_LONGEST_GAP_MS] = self._longest_gap_ns / 1e6
            found[names.CALL_TIME_PER_TOKEN_MS] = self._time_per_token_ns() / 1e6
        return found

    def _time_per_token_ns(self) -> float:
        """Divide a stretch of time only by the tokens that were made within it."""
        output = self.facts.get(names.OUTPUT_TOKENS, 0) if self.complete else 0
        reasoning = self.facts.get(names.REASONING_TOKENS, 0)
        since, tokens = self._first_token_ns, output - reasoning
        if tokens < 2:
            tokens = self._content_chunks
        elif self._first_reasoning_ns and not reasoning:  # the count has the reasoning in it
            since = self._first_reasoning_ns
        return float((self._last_token_ns - since) / (tokens - 1))
