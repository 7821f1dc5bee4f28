"""Reads an HTTP answer as it arrives: its first token, its text and its token counts."""

from typing import Any

import orjson

from tailgate import attributes as names
from tailgate.internal import TokenClock, fields, reported_or_nothing
from tailgate_load.targets.exchange import Exchange

MAX_KEPT_BYTES = 2**20

_EVENT_TYPES = ("text/event-stream", "application/x-ndjson", "application/jsonl")


class Answer:
    """Plain text or JSON, whole or in pieces."""

    def __init__(self, exchange: Exchange, streams: bool, from_model: bool, keep: bool) -> None:
        self._exchange, self._streams = exchange, streams
        self._from_model, self._keep = from_model, keep
        self._kept = bytearray()

    def take(self, piece: bytes) -> None:
        if self._streams:
            self._exchange.note_output(piece[:MAX_KEPT_BYTES])
        if (self._keep or self._from_model) and len(self._kept) < MAX_KEPT_BYTES:
            self._kept += piece

    def finish(self) -> None:
        parsed = _parsed(self._kept) if self._from_model else None
        if parsed:
            self._exchange.facts |= reported_or_nothing(parsed)
        if self._keep:
            said = _text_of(parsed) if parsed else ""
            self._exchange.answer = said or self._kept.decode(errors="replace")


class Events(Answer):
    """Server-sent events or JSON Lines, whose lines may be cut anywhere."""

    def __init__(self, exchange: Exchange, from_model: bool, keep: bool) -> None:
        super().__init__(exchange, True, from_model, keep)
        self._clock = TokenClock(exchange.facts if from_model else {})
        self._partial = b""
        exchange.facts[names.STREAMING] = True

    def take(self, piece: bytes) -> None:
        *lines, partial = (self._partial + piece).split(b"\n")
        self._partial = partial[:MAX_KEPT_BYTES]
        for line in lines:
            self._take_line(line.removesuffix(b"\r"))

    def finish(self) -> None:
        self._take_line(self._partial)
        exchange = self._exchange
        if self._from_model:
            exchange.facts |= self._clock.timings(exchange.due_ns)
        if self._clock.failed:
            exchange.error = "stream_error"
        if self._keep:
            exchange.answer = self._kept.decode(errors="replace")

    def _take_line(self, line: bytes) -> None:
        if not line.startswith((b"data:", b"{")):
            return
        data = line.removeprefix(b"data:").removeprefix(b" ")
        if data.strip() == b"[DONE]":
            return
        chunk = _parsed(data)
        if chunk is not None:
            self._clock.observe(chunk)
        self._exchange.note_output(data if chunk is None else chunk)
        if self._keep and len(self._kept) < MAX_KEPT_BYTES:
            self._kept += data if chunk is None else _text_of(chunk).encode()


def reader(exchange: Exchange, media_type: str, sized: bool, model: bool, keep: bool) -> Answer:
    if media_type in _EVENT_TYPES:
        return Events(exchange, model, keep)
    # A proxy may cut a JSON document into chunks, but nobody can read half of one.
    return Answer(exchange, not sized and not media_type.endswith("json"), model, keep)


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
    holders = ("choices", "delta", "message", "output", "content", "text", "token", "response")
    return next((_text_of(found[key]) for key in holders if found.get(key)), "")
