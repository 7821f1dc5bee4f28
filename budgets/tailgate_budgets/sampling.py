"""Reads `tail_sampling`."""

from collections.abc import Callable
from datetime import UTC, datetime

from tailgate_budgets.model import TailSampling
from tailgate_budgets.values import Entry, shorten

_EXAMPLE = 'tail_sampling = { over = "1.2s", rest = "10%" }'


def read_tail_sampling(table: Entry) -> TailSampling:
    given = {}
    for entry in table.settings(_EXAMPLE):
        if entry.name not in _READERS:
            raise entry.unknown(_READERS)
        given[entry.name] = _READERS[entry.name](entry)
    if missing := [key for key in ("over", "rest") if key not in given]:
        raise table.error(f"has no {missing[0]}; write {_EXAMPLE}")
    names = {"over": "over_ms", "since": "since_s"}
    return TailSampling.model_validate({names.get(key, key): v for key, v in given.items()})


def _epoch_s(entry: Entry) -> float:
    try:
        moment = datetime.fromisoformat(typed := str(entry.value).strip())
    except ValueError:
        raise entry.error(
            f'{shorten(typed)!r} is not a date; write one in UTC, like "2026-01-31 14:00"'
        ) from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


_READERS: dict[str, Callable[[Entry], object]] = {
    "over": Entry.duration_ms,
    "rest": Entry.fraction,
    "errors": Entry.flag,
    "head": Entry.fraction,
    "since": _epoch_s,
    "environment": Entry.text,
}
