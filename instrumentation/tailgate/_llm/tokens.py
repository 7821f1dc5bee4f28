"""When the tokens of one stream arrived."""

import re
from collections.abc import Callable
from time import perf_counter_ns
from typing import Any

from tailgate import attributes as names
from tailgate._frames.chunks import classify, has_last_frame
from tailgate._frames.flags import CONTENT, DETAILS, FAILED, LAST, REASONING, is_unknown
from tailgate._frames.output import STREAM_CUT, STREAM_ERROR
from tailgate._frames.wire import Splitter
from tailgate._llm.usage import reported
from tailgate._settings.log import warn_once

_RAW_BODY = re.compile(rb'(data|event): |: \w.*\n\n|\{"model": ?"')


class TokenClock:
    def __init__(self, facts: dict[str, Any]) -> None:
        self.facts = facts  # usage and the server's timings are added as they come
        self.reading = False
        self.complete = False
        self.fault: str | None = None
        self.last_chunk_ns = 0
        self._first_chunk_ns = 0
        self._first_reasoning_ns = 0
        self._first_token_ns = 0
        self._last_token_ns = 0
        self._longest_gap_ns = 0
        self._content_chunks = 0
        self._has_token = False  # in a format that we know
        self._has_last_frame = self._has_read_details = False
        self._splitter: Splitter | None = None  # if the chunks are pieces of a body
        self._ends_line = False

    def exhausted(self) -> None:
        """The source has no more chunks, which is a cut if its protocol marks the end."""
        if self._splitter:
            self.observe_body(b"\n\n")
        if self._has_last_frame and not self.complete:
            self.fault = self.fault or STREAM_CUT
        self.complete = True

    def observer_for(self, first: Any) -> Callable[[Any], object]:
        """Some applications pass the bytes or lines of an HTTP body in place of chunks."""
        head = first[:200].encode(errors="replace") if isinstance(first, str) else first
        if not isinstance(head, bytes) or not _RAW_BODY.match(head):
            return self.observe
        self._ends_line = first[-1:] in ("}", b"}") or bool(re.fullmatch(rb"event: \S+", head))
        return self.observe_body

    def observe_body(self, piece: bytes | str) -> list[Any]:
        """Read a piece of a streamed HTTP body, and return the chunks that it completes."""
        self._splitter = self._splitter or Splitter()
        piece = piece.encode(errors="replace") if isinstance(piece, str) else piece
        chunks = self._splitter.feed(piece, ends_line=self._ends_line)
        for chunk in chunks:
            self.observe(chunk)
        return chunks

    def observe(self, chunk: Any) -> None:
        now = self.last_chunk_ns = perf_counter_ns()
        try:
            flags = classify(chunk)
            if flags != CONTENT or not self._has_token:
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
        self._first_chunk_ns = self._first_chunk_ns or now
        if not self._has_token:
            self._has_last_frame = self._has_last_frame or has_last_frame(chunk)
            if flags & CONTENT and not (is_unknown(flags) and self._first_token_ns):
                self._has_token = not is_unknown(flags)
                self._first_token_ns = self._last_token_ns = now
                self._longest_gap_ns = self._content_chunks = 0
            elif flags & REASONING and not self._first_reasoning_ns:
                self._first_reasoning_ns = now
        self.complete |= bool(flags & LAST)
        if flags & FAILED:
            self.fault = STREAM_ERROR
        is_first = not self._has_read_details and not isinstance(chunk, str | bytes)
        if flags & DETAILS or is_first:
            self._has_read_details = True
            self.facts.update(reported(chunk))

    def timings(self, start_ns: int) -> dict[str, Any]:
        moments = {
            names.CALL_FIRST_REASONING_MS: self._first_reasoning_ns,
            names.CALL_FIRST_TOKEN_MS: self._first_token_ns,
            names.CALL_LAST_TOKEN_MS: self._last_token_ns,
        }
        found: dict[str, Any] = {key: (ns - start_ns) / 1e6 for key, ns in moments.items() if ns}
        found[names.REQUEST_STREAM] = True
        if self._first_token_ns and not self._has_token:
            found[names.CALL_FIRST_TOKEN_IS_BYTE] = True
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
