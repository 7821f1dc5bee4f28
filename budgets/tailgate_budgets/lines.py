"""Reads the keys that state a ceiling or a floor. To add a kind, add its reader to `LINES`."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from tailgate_budgets.model import (
    CACHE_HITS,
    COUNT_METRICS,
    RATE_KEYS,
    SCORE_METRIC,
    STEP_METRICS,
    TOKEN_METRICS,
    Budget,
)
from tailgate_budgets.values import Entry, shorten, toml_key, toml_string

LineReader = Callable[[Entry, Budget], list[Budget]]  # fills in a copy of the blank line

PERCENTILE_KEYS = ("p95", "p99", "max")
_MAX_PERCENTILES = 100
_MAX_FLOORS = 100
_FLOOR_EXAMPLE = "min_score = { groundedness = 0.8 }"


def ceilings(entries: list[Entry], blank: Budget) -> Iterator[tuple[str, Budget]]:
    """The line of each entry whose key is a percentile, by that key."""
    seen: dict[float, str] = {}
    for entry in entries:
        if (rank := entry.percentile()) is None:
            continue
        if seen.setdefault(rank, entry.key) != entry.key:
            raise entry.error(f"is the same percentile as {seen[rank].strip()}; keep one of them")
        if len(seen) > _MAX_PERCENTILES:
            raise entry.error(f"over {_MAX_PERCENTILES} percentiles in one table; remove some")
        yield entry.key, replace(blank, percentile=rank, target=_target(entry, blank))


def _target(entry: Entry, blank: Budget) -> float:
    return entry.count() if blank.unit == "count" else entry.duration_ms()


def _bare_or_ceilings(table: Entry, blank: Budget) -> list[Budget]:
    """Read `"20ms"` or `{ p95 = "20ms", p99 = "50ms" }`."""
    if not isinstance(table.value, dict):
        return [replace(blank, target=_target(table, blank))]
    entries = table.table("")
    if not entries:
        raise table.error('is empty; write { p95 = "250ms" } or remove it')
    further = STEP_METRICS if blank.step is not None and blank.metric == "duration" else {}
    lines = [line for _, line in ceilings(entries, blank)]
    for entry in table.settings(""):
        if entry.name in further:
            measure = replace(blank, metric=entry.name, unit=further[entry.name])
            lines += _bare_or_ceilings(entry, measure)
        elif entry.percentile() is None:
            advice = "use a percentile such as p95, or max"
            if blank.step is not None:
                dotted = shorten(toml_string(f"{blank.step}.{entry.key}"))
                advice += f"; if the step's name has a dot, write {dotted}"
            raise entry.unknown([*PERCENTILE_KEYS, *further], advice)
    return lines


def _time_lines(entry: Entry, blank: Budget) -> list[Budget]:
    return _bare_or_ceilings(entry, replace(blank, metric=entry.name))


def _count_lines(entry: Entry, blank: Budget) -> list[Budget]:
    return _bare_or_ceilings(entry, replace(blank, metric=entry.name, unit="count"))


def _cache_lines(entry: Entry, blank: Budget) -> list[Budget]:
    return [
        replace(blank, metric=CACHE_HITS, percentile=None, target=entry.fraction(), unit="rate")
    ]


def _rate_lines(entry: Entry, blank: Budget) -> list[Budget]:
    metric = next(metric for metric, key in RATE_KEYS.items() if key == entry.name)
    return [replace(blank, metric=metric, percentile=None, target=entry.fraction(), unit="rate")]


def _floor_lines(table: Entry, blank: Budget) -> list[Budget]:
    entries = table.table(_FLOOR_EXAMPLE)
    if not entries:
        raise table.error(f"is empty; write {_FLOOR_EXAMPLE} or remove it")
    if len(entries) > _MAX_FLOORS:
        raise table.error(f"over {_MAX_FLOORS} scores in one table; remove some")
    for entry in entries:
        if not entry.key.strip():
            raise entry.error(f"names no score; write {_FLOOR_EXAMPLE}")
        if isinstance(entry.value, dict):
            raise entry.error(
                "a floor is one number, on the mean; if the score's name has a dot, quote it"
            )
    blank = replace(blank, percentile=None, unit="score")
    return [replace(blank, metric=SCORE_METRIC + e.key, target=e.score()) for e in entries]


def _step_lines(table: Entry, blank: Budget) -> list[Budget]:
    steps = table.table(f'[actions.{shorten(toml_key(blank.action))}.steps], then auth = "20ms"')
    return [
        line for step in steps for line in _bare_or_ceilings(step, replace(blank, step=step.key))
    ]


LINES: dict[str, LineReader] = {
    **dict.fromkeys((*TOKEN_METRICS, "longest_gap"), _time_lines),
    **dict.fromkeys(COUNT_METRICS, _count_lines),
    **dict.fromkeys(RATE_KEYS.values(), _rate_lines),
    "min_cache_hits": _cache_lines,
    "min_score": _floor_lines,
    "steps": _step_lines,
}
