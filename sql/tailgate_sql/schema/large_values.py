"""How large attribute values, such as prompts, are kept apart from the rows of their spans.

A row holds a placeholder with the value's digest instead. A span's large values are one text in
`_values`, with a line for each: its placeholder, and then its JSON. The macro `_whole` reads that.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

import numpy as np
import orjson
import polars as pl

LARGE_BYTES = 1024
OPENING = "[stored apart: "
PLACEHOLDER = rf'"{re.escape(OPENING)}[0-9a-f]{{24}}\]"'
COLUMNS = ("attributes", "events")

_PLACEHOLDER = re.compile(PLACEHOLDER)
_LENGTH = len(OPENING) + 27
_OWN = "tailgate."  # queries search the rows for these, such as a profile's stacks
BYTES_PER_ID = 128
_NEAR_IDS = 16_384
_MOST_IDS = 262_144


@dataclass
class Split:
    spans: pl.DataFrame
    texts: dict[int, str] = field(default_factory=dict)  # by the digest that `digests` gives
    keys: set[str] = field(default_factory=set)  # of the span attributes that were large


def split(tables: Iterable[pl.DataFrame], empty: pl.DataFrame) -> Split:
    """One table at a time, so that only one is in memory with its large values."""
    found = Split(empty)
    lean = [_split_table(spans, found) for spans in tables]
    found.spans = pl.concat(lean, rechunk=True) if lean else empty
    return found


def _split_table(spans: pl.DataFrame, found: Split) -> pl.DataFrame:
    is_long = pl.any_horizontal(pl.col(COLUMNS).str.len_bytes() > LARGE_BYTES).fill_null(False)
    if not len(rows := spans.select(is_long).to_series().arg_true()):
        return spans
    texts = spans.select(COLUMNS)[rows].iter_rows(buffer_size=32)
    lean = [_split_span(attributes, events, found) for attributes, events in texts]
    return _with_texts(spans, rows, lean)


def _split_span(attributes: str, events: str | None, found: Split) -> tuple[str, str | None]:
    lines: dict[str, bytes] = {}

    def take_from(members: dict[str, Any]) -> list[str]:
        taken = []
        for key, value in members.items():
            if len(text := orjson.dumps(value)) > LARGE_BYTES and not key.startswith(_OWN):
                members[key] = placeholder = f"{OPENING}{sha256(text).hexdigest()[:24]}]"
                lines[placeholder] = b'"%b"%b' % (placeholder.encode(), text)
                taken.append(key)
        return taken

    if isinstance(own := _parsed(attributes), dict) and (keys := take_from(own)):
        attributes = orjson.dumps(own).decode()
        found.keys.update(keys)
    if isinstance(listed := _parsed(events), list):
        inner = (each.get("attributes") for each in listed if isinstance(each, dict))
        if sum(len(take_from(each)) for each in inner if isinstance(each, dict)):
            events = orjson.dumps(listed).decode()
    if lines:
        text = b"\n".join(lines[placeholder] for placeholder in sorted(lines))
        found.texts[_digest(attributes, events)] = text.decode()
    return attributes, events


def _parsed(text: str | None) -> Any:
    """None if it is too short to hold a large value, or could not be written again."""
    try:
        parsed = orjson.loads(text) if text and len(text) > LARGE_BYTES // 4 else None
    except orjson.JSONDecodeError:
        return None
    return parsed


def _digest(*texts: str | None) -> int:
    placeholders = sorted({each for text in texts for each in _PLACEHOLDER.findall(text or "")})
    return int.from_bytes(sha256("".join(placeholders).encode()).digest()[:8])


def have_placeholders(spans: pl.DataFrame) -> pl.Series:
    has_one = pl.any_horizontal(pl.col(COLUMNS).str.contains(re.escape(OPENING)))
    return spans.select(has_one.fill_null(False)).to_series()


def digests(spans: pl.DataFrame) -> pl.Series:
    """What names each span's text of large values. Null if it has none."""
    rows = have_placeholders(spans).arg_true()
    found = [_digest(*row) for row in spans.select(COLUMNS)[rows].iter_rows()]
    return pl.Series("digest", dtype=pl.UInt64).clear(len(spans)).scatter(rows, found)


def restored(rows: pl.DataFrame, ids: pl.Series, texts: Mapping[int, str]) -> pl.DataFrame:
    """With the values back in place, in the rows whose id has a text."""
    chosen = ids.is_in(list(texts)).fill_null(False).arg_true()
    columns = [name for name in COLUMNS if name in rows.columns]
    whole = [
        [lean and _whole(lean, texts[id_]) for lean in row]
        for id_, row in zip(ids[chosen], rows.select(columns)[chosen].iter_rows(), strict=True)
    ]
    return _with_texts(rows, chosen, whole, columns) if whole else rows


def _whole(lean: str, text: str) -> str:
    values = {line[:_LENGTH]: line[_LENGTH:] for line in text.split("\n")}
    return _PLACEHOLDER.sub(lambda found: values.get(found[0], found[0]), lean)


def _with_texts(
    frame: pl.DataFrame, rows: pl.Series, texts: list[Any], columns: Iterable[str] = COLUMNS
) -> pl.DataFrame:
    """In new buffers, or the frame would keep the old texts in memory."""
    order = np.full(len(frame), -1)
    order[rows.to_numpy()] = np.arange(len(rows))
    kept = order < 0
    order[kept] = len(rows) + np.arange(np.count_nonzero(kept))
    changed = (
        pl.concat([pl.Series(name, new, pl.String), frame[name].filter(kept) + ""]).gather(order)
        for name, new in zip(columns, zip(*texts, strict=True), strict=True)
    )
    return frame.with_columns(changed)


def fetch(run: Callable[[str], pl.DataFrame], ids: pl.Series) -> dict[int, str]:
    """Neighbouring ids are read as one range, which DuckDB finds without reading other texts."""
    wanted = ids.drop_nulls().unique().sort().to_numpy()
    starts = (np.diff(wanted) > _NEAR_IDS) | (np.diff(wanted // _MOST_IDS) > 0)
    ranges = np.split(wanted, np.flatnonzero(starts) + 1)
    found: dict[int, str] = {}
    for each in filter(len, ranges):
        found |= run(f"""
            SELECT value_id, value FROM _values WHERE value_id BETWEEN {each[0]} AND {each[-1]}
                AND value_id IN ({",".join(map(str, each))})
        """).rows()
    return found
