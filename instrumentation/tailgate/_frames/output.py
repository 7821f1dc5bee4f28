"""An action's streamed answer: when its user could first read something, and how it ended."""

from collections import deque
from time import perf_counter_ns
from typing import Any

from tailgate import attributes as names
from tailgate._frames.chunks import classify, has_last_frame
from tailgate._frames.flags import CONTENT, FAILED, LAST, UNKNOWN, is_text, is_unknown
from tailgate._frames.wire import Splitter

STREAM_ERROR = "stream_error"
STREAM_CUT = "stream_cut"

_MOST_UNKNOWN = 256  # chunks, after which no text is awaited
_MOST_UNREAD_BYTES = 1 << 16
_LAST_LINES = 12
_ERROR_HINTS = (b"rror", b"RROR", b"failed", b"failure", b"xception", b"\n3:")


class Output:
    """After the first text, only the end is parsed, and what may hold an error."""

    def __init__(self, *, from_wire: bool) -> None:
        """Pieces `from_wire` may be cut anywhere; otherwise each is a whole chunk."""
        self._ends_line = not from_wire
        self._splitter = Splitter()
        self._awaits_text = True
        self._first_text_ns = self._first_unknown_ns = self._unknown = 0
        self._unread = bytearray()
        self._last_objects: deque[Any] = deque(maxlen=4)
        self._has_failed = self._has_last_frame = self._is_whole = False

    def take(self, item: Any) -> None:
        kind = type(item)
        if self._awaits_text:
            self._read(item)
        elif kind is not bytes and kind is not str:
            self._last_objects.append(item)
        elif self._splitter.is_framed:
            self._unread += item if kind is bytes else item.encode(errors="replace")
            if self._ends_line and self._unread[-1:] != b"\n":
                self._unread += b"\n"
            if len(self._unread) > _MOST_UNREAD_BYTES:
                self._skim()

    def facts(self, start_ns: int) -> dict[str, Any]:
        if self._first_text_ns:
            return {names.FIRST_OUTPUT_MS: (self._first_text_ns - start_ns) / 1e6}
        if not self._first_unknown_ns:
            return {}
        first_byte_ms = (self._first_unknown_ns - start_ns) / 1e6
        return {names.FIRST_OUTPUT_MS: first_byte_ms, names.FIRST_OUTPUT_IS_BYTE: True}

    def ending(self) -> tuple[str | None, bool]:
        """Once nothing more will come: what went wrong, and whether the last frame was sent."""
        self._skim()
        rest, self._unread = bytes(self._unread), bytearray()
        if rest.rstrip().endswith(b"data: [DONE]"):
            self._is_whole = True
        elif self._splitter.is_framed:
            self._note(self._splitter.feed(rest + b"\n\n"))
        while self._last_objects:
            self._read(self._last_objects.popleft())
        if self._has_failed:
            return STREAM_ERROR, self._is_whole
        return STREAM_CUT if self._has_last_frame and not self._is_whole else None, self._is_whole

    def _skim(self) -> None:
        unread = bytes(self._unread)
        if any(hint in unread for hint in _ERROR_HINTS) or unread.startswith(b"3:"):
            self._note(self._splitter.feed(unread))
            self._unread.clear()
        elif len(lines := unread.rsplit(b"\n", _LAST_LINES)) > _LAST_LINES:
            self._splitter = Splitter()
            del self._unread[: len(lines[0]) + 1]
        if len(self._unread) > _MOST_UNREAD_BYTES:  # a few very long lines
            self._note(self._splitter.feed(bytes(self._unread)))
            self._unread.clear()

    def _read(self, item: Any) -> None:
        if isinstance(item, str | bytes | bytearray | memoryview):
            piece = item.encode(errors="replace") if isinstance(item, str) else bytes(item)
            self._note(self._splitter.feed(piece, ends_line=self._ends_line))
        else:
            # An application may pass on only some of a model's objects, so no last one is due.
            self._note([item], is_protocol=False)

    def _note(self, chunks: list[Any], is_protocol: bool = True) -> None:
        for chunk in chunks:
            try:
                flags, marks_end = classify(chunk), is_protocol and has_last_frame(chunk)
            except Exception:
                flags, marks_end = UNKNOWN, False
            self._has_failed |= bool(flags & FAILED)
            if flags & (LAST | CONTENT) and not is_unknown(flags):
                self._is_whole = bool(flags & LAST)
            if not self._awaits_text:
                continue
            self._has_last_frame |= marks_end
            if is_text(flags):
                self._has_last_frame = marks_end  # the text's format is the stream's
                self._first_text_ns, self._awaits_text = perf_counter_ns(), False
            elif is_unknown(flags) and not self._has_last_frame:
                self._first_unknown_ns = self._first_unknown_ns or perf_counter_ns()
                self._unknown += 1
                self._awaits_text = self._unknown < _MOST_UNKNOWN
