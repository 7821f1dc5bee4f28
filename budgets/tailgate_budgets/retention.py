"""Read what a store keeps: `[retention]` and `drop_attributes`."""

import math
import re

from tailgate_budgets.model import Retention
from tailgate_budgets.values import Entry, shorten

_SIZE = re.compile(r"(\d{1,15}(?:\.\d{1,15})?)\s*([kmgt])(i?)b?")
_NO_LIMIT = ("forever", "unlimited")
_SMALLEST_BYTES = 10**6
_MAX_GLOBS = 1000


def read_retention(table: Entry) -> Retention:
    readers = {"spans": _age_ms, "facts": _age_ms, "rollups": _age_ms, "max_size": _size_bytes}
    given = {}
    for entry in table.settings('[retention], then spans = "14d"'):
        if entry.name not in readers:
            raise entry.unknown(readers)
        is_unlimited = str(entry.value).strip().lower() in _NO_LIMIT
        given[entry.name] = math.inf if is_unlimited else readers[entry.name](entry)
    usual = Retention()
    spans = given.get("spans", min(usual.spans_ms, given.get("facts", math.inf)))
    facts = given.get("facts", max(usual.facts_ms, spans))
    if facts < spans:
        raise table.error("facts is shorter than spans; keep facts at least as long")
    rollups = given.get("rollups", usual.rollups_ms)
    if "rollups" in given and rollups < facts:
        raise table.error("rollups is shorter than facts; keep rollups at least as long")
    size = {"max_bytes": given["max_size"]} if "max_size" in given else {}
    return Retention(spans_ms=spans, facts_ms=facts, rollups_ms=rollups, **size)


def _age_ms(entry: Entry) -> float:
    if re.fullmatch(r"[\d.]+\s*M", str(entry.value).strip()):
        raise entry.error('M could be minutes or months; write "30min" or "90d"')
    return entry.duration_ms()


def _size_bytes(entry: Entry) -> float:
    typed = shorten(str(entry.value).strip())
    if not (match := _SIZE.fullmatch(typed.lower())):
        raise entry.error(f'{typed!r} is not a size; write one like "500MB", or "unlimited"')
    size = float(match[1]) * math.pow(1024 if match[3] else 1000, "kmgt".index(match[2]) + 1)
    if size < _SMALLEST_BYTES:
        raise entry.error('is less than an empty store; write a size like "500MB"')
    return size


def read_globs(array: Entry) -> tuple[str, ...]:
    if not isinstance(array.value, list) or len(array.value) > _MAX_GLOBS:
        raise array.error(f'expected a list of up to {_MAX_GLOBS:,}; write ["gen_ai.prompt*"]')
    return tuple(Entry(glob, place=array.place).text().strip() for glob in array.value)
