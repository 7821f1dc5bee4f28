"""Cuts a body into chunks: server-sent events, JSON Lines, or plain text."""

import codecs
import json
import re
from typing import Any

OPAQUE = object()  # stands for bytes that cannot be read, such as audio, gzip or half a document
DONE = {"type": "done"}

_MAX_LINE = 16 << 20
_FIELDS = (b"data:", b"event:", b"id:", b"retry:")
_FRAMED = re.compile(rb"""(data|event|id|retry)?:|\s*(\{|\[\s*(["{]|$))|[0-9a-k]:["{\[]""")
_NOT_TEXT = re.compile(r"^\s*<|[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_KEEP_ALIVE = {"ping", "keepalive", "keep-alive", "heartbeat", "connected", "start", "[start]"}
# The Vercel AI SDK's older protocol, whose lines are a letter and JSON.
_DATA_STREAM = {b"0": "text", b"g": "reasoning", b"3": "error", b"d": "finish"}


class Splitter:
    """A body may be cut anywhere. A named event comes as `{"event": ..., "data": ...}`."""

    def __init__(self) -> None:
        self.is_framed = True  # until text comes that is in no frame
        self._is_opaque = False  # the rest of a page or a recording may look like text
        self._partial = b""
        self._event = ""
        self._has_data = False
        self._in_document = False  # JSON that spans lines, of which no line can be read

    def feed(self, piece: bytes, *, ends_line: bool = False) -> list[Any]:
        if not self.is_framed:
            return [OPAQUE if self._is_opaque else _plain(piece)]
        *lines, partial = (self._partial + piece).replace(b"\r", b"").split(b"\n")
        self._partial = b""
        if partial and (ends_line or self._cannot_wait(partial)):
            lines.append(partial)
        elif len(partial) < _MAX_LINE:
            self._partial = partial
        chunks: list[Any] = []
        for line in lines:
            self._read(line, chunks)
        return chunks

    def _cannot_wait(self, partial: bytes) -> bool:
        if not _FRAMED.match(partial):
            may_be_framed = len(partial) < 3 and re.fullmatch(rb"\s*|[0-9a-k]:?", partial)
            return not (may_be_framed or any(field.startswith(partial) for field in _FIELDS))
        # Some servers send whole JSON objects with nothing between them.
        is_object = partial[:1] == b"{" and partial[-1:] == b"}" and len(partial) < 65_536
        return is_object and _json(partial) is not OPAQUE

    def _read(self, line: bytes, chunks: list[Any]) -> None:
        if line.startswith(b"data:"):
            data, self._has_data = self._data(line[5:].removeprefix(b" ")), True
            chunks.append({"event": self._event, "data": data} if self._event else data)
        elif not line.strip():
            if self._event and not self._has_data:
                chunks.append({"event": self._event, "data": None})
            self._in_document &= not self._has_data
            self._event, self._has_data = "", False
        elif line.startswith(b"event:"):
            self._event = line[6:70].strip().decode(errors="replace")
        elif self._in_document:
            chunks.append(OPAQUE)
        elif not _FRAMED.match(line):
            self.is_framed = False
            chunks.append(_plain(line))
            self._is_opaque = chunks[-1] is OPAQUE
        elif line[1:2] == b":" and line[:1].isalnum():
            chunks.append({"type": _DATA_STREAM.get(line[:1], "data-"), "text": _json(line[2:])})
        elif not line.startswith((b":", b"id:", b"retry:")):
            chunks.append(self._data(line))

    def _data(self, typed: bytes) -> Any:
        data = typed.strip()
        if data == b"[DONE]":
            return DONE
        if self._in_document:
            return OPAQUE
        if data.startswith((b"{", b'"', b"[")) and (value := _json(data)) is not OPAQUE:
            return value
        if data.startswith(b"[ERROR]"):
            return {"type": "error"}
        text = _plain(typed)
        if isinstance(text, str) and text.strip().lower() in _KEEP_ALIVE:
            return None
        self._in_document = data.startswith((b"{", b"["))
        return OPAQUE if self._in_document else text


def _plain(piece: bytes) -> Any:
    try:
        text, _ = codecs.utf_8_decode(piece, "strict", False)  # it may end within a letter
    except UnicodeDecodeError:
        return OPAQUE
    return OPAQUE if _NOT_TEXT.search(text, 0, 4096) else text


def _json(data: bytes) -> Any:
    try:
        return json.loads(data.decode())
    except (ValueError, RecursionError):
        return OPAQUE
