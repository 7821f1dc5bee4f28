"""Cuts a JSON document that is too big, or broken, into small documents of the same shape.

`{"a": 1, "list": [x, y, z]}` may come out as `{"a": 1, "list": [x, y]}` and
`{"a": 1, "list": [z]}`, so a format's reader need know nothing of streaming.
"""

import marshal
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import IO, Any

from tailgate_collector.files.json_cursor import TOO_BIG_OR_BROKEN, WINDOW_CHARS, JsonCursor
from tailgate_collector.files.pages import PAGE_KEYS
from tailgate_collector.files.source import Damaged

_MAX_ARRAY_DEPTH = 8
_MAX_SIBLINGS = 64


@dataclass(frozen=True)
class Split:
    """Says that a member may be cut: a list between its items, an object as `inside` allows."""

    inside: Mapping[str, "Split"] = field(default_factory=dict)
    needs: str | None = None  # a sibling that every piece must carry, even if it comes later


def merged(*formats: Mapping[str, Split]) -> dict[str, Split]:
    """Every cut that any format allows, since the format is known only from the pieces."""
    splits: dict[str, Split] = {}
    for key, split in (item for allowed in formats for item in allowed.items()):
        other = splits.get(key, Split())
        splits[key] = Split(merged(other.inside, split.inside), other.needs or split.needs)
    return splits


def pieces(cursor: JsonCursor, splits: Mapping[str, Split], depth: int = 0) -> Iterator[Any]:
    """The next value, in pieces. Raises `Damaged` after those that are whole."""
    value = cursor.small_value()
    if value is not TOO_BIG_OR_BROKEN:
        yield value
    elif depth < _MAX_ARRAY_DEPTH and cursor.accept("["):
        yield from _array_pieces(cursor, splits, depth + 1)
    elif splits and cursor.accept("{"):
        yield from _object_pieces(cursor, splits, depth)
    else:
        yield cursor.value()


def _array_pieces(cursor: JsonCursor, splits: Mapping[str, Split], depth: int) -> Iterator[Any]:
    items: list[Any] = []
    start = cursor.position
    try:
        while not cursor.accept("]"):
            for piece in pieces(cursor, splits, depth):
                items.append(piece)
                # Pieces that were set aside come back without moving the cursor.
                if not 0 < cursor.position - start < WINDOW_CHARS:
                    yield items
                    items, start = [], cursor.position
            if cursor.peek() != "]":
                cursor.expect(",")
    except Damaged:
        if items:
            yield items
        raise
    yield items


def _object_pieces(cursor: JsonCursor, splits: Mapping[str, Split], depth: int) -> Iterator[Any]:
    siblings: dict[str, Any] = {}
    was_split = False
    with tempfile.SpooledTemporaryFile(WINDOW_CHARS) as waiting:
        try:
            for key in _keys(cursor):
                if (split := splits.get(key)) is None:
                    value = cursor.value()
                    if len(siblings) < _MAX_SIBLINGS:
                        siblings[key] = value
                    continue
                was_split = True
                for piece in pieces(cursor, split.inside, depth):
                    if split.needs is None or split.needs in siblings:
                        yield {**siblings, key: piece}
                    else:
                        _set_aside(waiting, {key: piece})
        except Damaged:
            yield from _take_back(waiting, siblings)
            raise
        yield from _take_back(waiting, siblings)
    if not was_split:
        yield siblings
    elif paging := {key: siblings[key] for key in PAGE_KEYS & siblings.keys()}:
        yield paging  # it follows the list, so no piece has carried it


def _keys(cursor: JsonCursor) -> Iterator[str]:
    while not cursor.accept("}"):
        yield cursor.key()
        if cursor.peek() != "}":
            cursor.expect(",")


def _set_aside(file: IO[bytes], piece: dict[str, Any]) -> None:
    data = marshal.dumps(piece)
    file.write(len(data).to_bytes(8) + data)


def _take_back(file: IO[bytes], siblings: dict[str, Any]) -> Iterator[Any]:
    file.seek(0)
    while size := int.from_bytes(file.read(8)):
        yield {**siblings, **marshal.loads(file.read(size))}
