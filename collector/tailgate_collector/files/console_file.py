"""Finds the spans that an OpenTelemetry console exporter printed among a log's other lines."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from tailgate_collector.decode.errors import DecodeError
from tailgate_collector.decode.limits import MAX_BODY_BYTES
from tailgate_collector.files.documents import Documents
from tailgate_collector.files.literals import parse_literal
from tailgate_collector.files.origin import Origin
from tailgate_collector.files.source import Damaged, Source, lines
from tailgate_collector.span_table import Decoded

_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_PYTHON_SPAN = re.compile(r'"trace_id": ?"0x[0-9a-f]{32}",(?s:.{0,2000}?)"kind": ?"SpanKind\.')
_NODE_SPAN = re.compile(r"  id: '[0-9a-f]{16}',\s*[\r\n].{0,500}  kind: [0-4],")
_JSON_ARRAY = re.compile(r"[\s\ufeff]*\[\s*\{")
# A span's first member shows what the log puts before each line. Its `{` may have more.
_FIRST_MEMBER = re.compile(r"""(?: {4}| {2})"name": "|  resource: \{|  traceId: '""")
_ONE_LINE = re.compile(r'\{"name": ?"')
_SPAN_MARK = re.compile(r"""\"kind": ?"SpanKind\.|  id: '[0-9a-f]{16}',""")  # once in every span
_TIME = re.compile(r"(?:[0-9]{4}[-/][0-9]{2}[-/][0-9]{2}[T ])?[0-9]+:[0-9]{2}:[0-9][0-9.,]*")
_MOST_OPEN = 100


def matches(head: str) -> bool:
    if _JSON_ARRAY.match(head):
        return False
    plain = _COLOUR.sub("", head)
    return bool(_PYTHON_SPAN.search(plain) or _NODE_SPAN.search(plain))


def read(source: Source, origin: Origin) -> Iterator[Decoded]:
    documents, log = Documents(origin), _Log()
    try:
        for number, line in enumerate(lines(source), start=1):
            for span in log.spans_ending_at(number, _COLOUR.sub("", line).rstrip()):
                try:
                    documents.add(span)
                except DecodeError:
                    log.damaged.append(number)
                yield from documents.full_chunk()
    except Damaged as damage:
        source.fault = str(damage)
    log.close()
    yield from documents.finish()
    if log.damaged:
        others = f" (the first of {len(log.damaged):,})" if len(log.damaged) > 1 else ""
        raise Damaged(f"the span at line {min(log.damaged):,} is cut short or garbled{others}")


@dataclass
class _Block:
    """The lines so far of an object that is printed over many."""

    first_line: int
    lines: list[str] = field(default_factory=list)
    size: int = 0

    @property
    def text(self) -> str:
        return "\n".join(["{", *self.lines])


class _Log:
    """The lines of several processes may be mixed, so each prefix has a block of its own."""

    def __init__(self) -> None:
        self._open: dict[str, _Block] = {}
        self.damaged: list[int] = []

    def spans_ending_at(self, number: int, line: str) -> Iterator[Any]:
        for prefix in sorted(self._open, key=len, reverse=True):
            rest = _after(prefix, line)
            if rest is None:
                continue
            if rest.startswith("}"):
                block = self._open.pop(prefix)
                yield from self._parsed(block.text + "}", block.first_line)
                return
            if rest.startswith("  "):
                self._extend(prefix, rest)
                return
            if rest == "{":
                self._abandon(prefix)
        if member := _FIRST_MEMBER.search(line):
            prefix = _TIME.sub("\0", line[: member.start()])
            if len(self._open) >= _MOST_OPEN:
                self._abandon(next(iter(self._open)))
            self._abandon(prefix)
            self._open[prefix] = _Block(number, [line[member.start() :]])
        elif _SPAN_MARK.search(line):
            yield from self._one_line(line, number)

    def close(self) -> None:
        for prefix in list(self._open):
            self._abandon(prefix)

    def _extend(self, prefix: str, rest: str) -> None:
        block = self._open[prefix]
        block.lines.append(rest)
        block.size += len(rest)
        if block.size > MAX_BODY_BYTES:
            self._abandon(prefix)

    def _abandon(self, prefix: str) -> None:
        block = self._open.pop(prefix, None)
        if block and _SPAN_MARK.search(block.text):
            self.damaged.append(block.first_line)

    def _parsed(self, text: str, number: int) -> Iterator[Any]:
        """Metrics, log records and the application's own objects are passed over."""
        if _SPAN_MARK.search(text):
            try:
                yield parse_literal(text)
            except ValueError:
                self.damaged.append(number)

    def _one_line(self, line: str, number: int) -> Iterator[Any]:
        """A formatter may write no indents, and then often no newline either."""
        opener = _ONE_LINE.search(line)
        if not opener:
            self.damaged.append(number)
        while opener:
            try:
                span, end = json.JSONDecoder().raw_decode(line, opener.start())
            except (ValueError, RecursionError):
                self.damaged.append(number)
                return
            yield span
            opener = _ONE_LINE.search(line, end)


def _after(prefix: str, line: str) -> str | None:
    """The rest of the line, if it has this prefix. A NUL in the prefix stands for any time."""
    at = 0
    for index, part in enumerate(prefix.split("\0")):
        if index:
            if not (time := _TIME.match(line, at)):
                return None
            at = time.end()
        if not line.startswith(part, at):
            return None
        at += len(part)
    return line[at:]
