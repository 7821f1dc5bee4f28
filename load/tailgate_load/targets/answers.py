"""Reads an HTTP answer as it arrives: its first token, its text and its token counts."""

from typing import Any

import orjson

from tailgate import attributes as names
from tailgate.internal import TokenClock, fields, reported_or_nothing
from tailgate_load.targets.exchange import Exchange
from tailgate_load.targets.timestamps import Timestamps

MAX_KEPT_BYTES = 2**20

_EVENT_TYPES = ("text/event-stream", "application/x-ndjson", "application/jsonl")
_MOMENTS = (
    names.FIRST_OUTPUT_MS,
    names.CALL_FIRST_REASONING_MS,
    names.CALL_FIRST_TOKEN_MS,
    names.CALL_LAST_TOKEN_MS,
)


class Answer:
    """Plain text or JSON, whole or in pieces."""

    def __init__(self, exchange: Exchange, streams: bool, from_model: bool, keep: bool) -> None:
        self._exchange = exchange
        self._note_output = exchange.start_stream(from_wire=True) if streams else None
        self._from_model, self._keep = from_model, keep
        self._kept = bytearray()

    def take(self, piece: bytes) -> None:
        if self._note_output:
            self._note_output(piece)
        if self._keep or self._from_model:
            self._read(piece)

    def finish(self) -> None:
        self._exchange.end_stream()
        said = self._read_end()
        if self._keep:
            self._exchange.answer = said or self._kept.decode(errors="replace")

    def _read(self, piece: bytes) -> None:
        if len(self._kept) < MAX_KEPT_BYTES:
            self._kept += piece

    def _read_end(self) -> str:
        """Return the model's text, if the body is one response of a model."""
        if not (parsed := _parsed(self._kept) if self._from_model else None):
            return ""
        self._exchange.facts |= reported_or_nothing(parsed)
        return _text_of(parsed)


class Events(Answer):
    """Server-sent events or JSON Lines."""

    def __init__(self, exchange: Exchange, from_model: bool, keep: bool) -> None:
        super().__init__(exchange, True, from_model, keep)
        self._clock = TokenClock(exchange.facts if from_model else {})

    def _read(self, piece: bytes) -> None:
        for chunk in self._clock.observe_body(piece):
            if self._keep:
                super()._read(_text_of(chunk).encode(errors="replace"))

    def _read_end(self) -> str:
        self._read(b"\n\n")
        if self._from_model:
            self._exchange.facts |= self._clock.timings(self._exchange.due_ns)
        return ""


def reader(exchange: Exchange, media_type: str, sized: bool, model: bool, keep: bool) -> Answer:
    if media_type in _EVENT_TYPES:
        return Events(exchange, model, keep)
    # A proxy may cut a JSON document into chunks, but nobody can read half of one.
    return Answer(exchange, not sized and not media_type.endswith("json"), model, keep)


def backdate(exchange: Exchange, times: Timestamps) -> None:
    """Moves the times of tokens from when they were read to when they came."""
    facts, due_ns = exchange.facts, exchange.due_ns

    def came_ms(seen_ms: float) -> float:
        return max(times.arrival_ns(due_ns + seen_ms * 1e6) - due_ns, 0) / 1e6

    seen = {key: facts[key] for key in _MOMENTS if key in facts}
    facts |= {key: came_ms(ms) for key, ms in seen.items()}
    if names.TIME_TO_FIRST_CHUNK in facts:
        sent_ms = facts.get(names.CALL_SENT_MS, 0)
        chunk_ms = came_ms(sent_ms + 1e3 * facts[names.TIME_TO_FIRST_CHUNK])
        facts[names.TIME_TO_FIRST_CHUNK] = max(chunk_ms - sent_ms, 0) / 1e3
    if names.CALL_TIME_PER_TOKEN_MS in facts:
        first, last = names.CALL_FIRST_TOKEN_MS, names.CALL_LAST_TOKEN_MS
        if names.CALL_FIRST_REASONING_MS in seen and not facts.get(names.REASONING_TOKENS):
            first = names.CALL_FIRST_REASONING_MS  # as the token clock counts
        if (length := seen[last] - seen[first]) > 0:
            facts[names.CALL_TIME_PER_TOKEN_MS] *= (facts[last] - facts[first]) / length


def _parsed(data: bytes | bytearray) -> dict[str, Any] | None:
    try:
        value = orjson.loads(data)
    except orjson.JSONDecodeError:
        return None
    return value if isinstance(value, dict) else None


def _text_of(chunk: Any) -> str:
    """What a model said in one chunk or response, in the shapes of the usual APIs."""
    if isinstance(chunk, str):
        return chunk
    if isinstance(chunk, list):
        return "".join(map(_text_of, chunk))
    found = fields(chunk) if isinstance(chunk, dict) else {}
    if str(found.get("type")).startswith("response."):  # these repeat the text when it is done
        return _text_of(found.get("delta")) if "output_text" in found["type"] else ""
    holders = (
        "choices",
        "delta",
        "message",
        "output",
        "content",
        "text",
        "token",
        "response",
        "data",
    )
    return next((_text_of(found[key]) for key in holders if found.get(key)), "")
