"""A position in JSON text of any size, of which only a window is in memory.

The standard library parses the values; this only moves the window. ijson 3.6 cannot take its place:
it refuses the NaN and Infinity that Python's tools write, changes lone surrogates, gives no
position for an error, and its C backend crashes on an integer of 5,000 digits. Building documents
of unknown shape from its events also took twice as long (7 MB of Jaeger JSON).
"""

import codecs
import json
import re
from typing import Any

from tailgate_collector.decode.limits import MAX_JSON_VALUE_CHARS
from tailgate_collector.files.source import Damaged, Source

WINDOW_CHARS = 1024 * 1024

TOO_BIG_OR_BROKEN: Any = object()

# Files joined with `cat` have a BOM in the middle; JSON text sequences have record separators.
_BLANK = re.compile("[ \t\r\n\ufeff\x1e]*")
_FIRST_KEY = re.compile(r'\{"\w{0,32}"?')
_TRACE_OPENING = re.compile(r'[\[\s]*(\{\s*(["\'/]|\w+\s*:|$)|$)')
_LONGEST_TOKEN = 16  # an error further than this from the window's end is not due to the window
_DECODER = json.JSONDecoder()


class JsonCursor:
    def __init__(self, source: Source) -> None:
        self._source = source
        encoding = json.detect_encoding(source.peek(4))
        self._decoder = codecs.getincrementaldecoder(encoding)(errors="replace")
        self._text = ""
        self._at = 0
        self._exhausted = False
        self._chars_dropped = 0
        self._lines_dropped = 0
        self._line_start = 0
        self._next_document: str | None = None

    @property
    def position(self) -> int:
        return self._chars_dropped + self._at

    def begin_document(self) -> str:
        """Like `peek`, between documents."""
        self._next_document = None
        opener = self.peek()
        # A later line that opens as this one does is the next document, so this one was cut.
        if first_key := _FIRST_KEY.match(self._text, self._at):
            self._next_document = "\n" + first_key[0]
        return opener

    def opens_objects(self) -> bool:
        """Whether the document begins as any trace file does, unlike `[section]` or `{{ x }}`."""
        return bool(_TRACE_OPENING.match(self._text, self._at))

    def peek(self) -> str:
        """Moves to the next character that is not blank and returns it, or "" at the end."""
        start = self.position
        self._skip_blanks()
        moved = self.position > start and self._at > 0
        if moved and self._text.startswith(self._next_document or (), self._at - 1):
            self._at -= 1
            raise self._broken(self._at)
        return self._text[self._at : self._at + 1]

    def _skip_blanks(self) -> None:
        while True:
            blank = _BLANK.match(self._text, self._at)
            self._at = blank.end() if blank else self._at
            if self._at < len(self._text) or self._exhausted:
                return
            self._fill(WINDOW_CHARS)

    def accept(self, character: str) -> bool:
        found = self.peek() == character
        self._at += found
        return found

    def expect(self, character: str) -> None:
        if not self.accept(character):
            raise self._broken(self._at)

    def small_value(self) -> Any:
        """The next value if it is whole within the window. Otherwise the cursor stays put."""
        self.peek()
        self._fill(WINDOW_CHARS)
        try:
            value, self._at = _DECODER.raw_decode(self._text, self._at)
        except (ValueError, RecursionError):
            return TOO_BIG_OR_BROKEN
        return value

    def value(self) -> Any:
        """The next value, for which the window grows as needed."""
        self.peek()
        self._fill(WINDOW_CHARS)
        while True:
            try:
                value, self._at = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                self._grow_or_fail(error)
            except ValueError:
                raise self._broken(self._at) from None
            except RecursionError:
                raise Damaged(f"the JSON is nested too deeply at {self.where()}") from None
            else:
                return value

    def key(self) -> str:
        if self.peek() != '"':
            raise self._broken(self._at)
        key: str = self.value()
        self.expect(":")
        return key

    def skip_to_document(self, after: int) -> None:
        """Moves to the next line that starts with "{", beyond the position `after`."""
        self._at = max(self._at - 1, after - self._chars_dropped, 0)
        while (found := self._text.find("\n{", self._at)) < 0 and not self._exhausted:
            self._at = max(self._at, len(self._text) - 1)
            self._fill(WINDOW_CHARS + 1)
        self._at = len(self._text) if found < 0 else found + 1

    def where(self, at: int | None = None) -> str:
        at = self._at if at is None else at
        line = self._lines_dropped + self._text.count("\n", 0, at) + 1
        return f"line {line:,}, column {self._chars_dropped + at - self._start_of_line(at) + 1:,}"

    def _start_of_line(self, at: int) -> int:
        newline = self._text.rfind("\n", 0, at)
        return self._line_start if newline < 0 else self._chars_dropped + newline + 1

    def _grow_or_fail(self, error: json.JSONDecodeError) -> None:
        unterminated = error.msg.startswith("Unterminated")
        if self._exhausted or not (unterminated or len(self._text) - error.pos < _LONGEST_TOKEN):
            raise self._broken(len(self._text) if unterminated else error.pos) from None
        held = len(self._text) - self._at
        if held >= MAX_JSON_VALUE_CHARS:
            limit = f"{MAX_JSON_VALUE_CHARS >> 20} MiB"
            raise Damaged(f"the JSON value at {self.where()} is over {limit}") from None
        self._fill(min(2 * held, MAX_JSON_VALUE_CHARS))

    def _broken(self, at: int) -> Damaged:
        at_end = self._exhausted and at >= len(self._text)
        if line := self._next_document:
            found = self._text.find(line, self._at, at + len(line))
            at, at_end = (at, at_end) if found < 0 else (found, True)
        return Damaged(f"the JSON is {'cut short' if at_end else 'invalid'} at {self.where(at)}")

    def _fill(self, ahead: int) -> None:
        """Has at least `ahead` characters after the cursor, unless the text ends sooner."""
        if self._exhausted or len(self._text) - self._at >= ahead:
            return
        self._lines_dropped += self._text.count("\n", 0, self._at)
        self._line_start = self._start_of_line(self._at)
        self._chars_dropped += self._at
        parts = [self._text[self._at :]]
        held = len(parts[0])
        while held < ahead and not self._exhausted:
            data = self._source.read(WINDOW_CHARS)
            self._exhausted = not data
            parts.append(self._decoder.decode(data, final=self._exhausted))
            held += len(parts[-1])
        self._text, self._at = "".join(parts), 0
