"""A question as it is typed, on the command line or in the page's address."""

import re
from collections.abc import Iterable

from tailgate_analysis.frontier.model import HEADROOM, Preference, Question
from tailgate_budgets import TailgateError
from tailgate_budgets.values import BadEntry, Entry


def read_question(
    *,
    by: Iterable[str] = (),
    score: str | None = None,
    metric: str | None = None,
    percentile: float | str | None = None,
    budget: str | None = None,
    floor: float | str | None = None,
    max_errors: float | str | None = None,
    headroom: float | str | None = None,
    prefer: Preference | None = None,
) -> Question:
    """`floor` may name its score, as in `answer=0.8`, and `budget` its percentile: `p99=2s`."""
    if isinstance(floor, str) and "=" in floor:
        score, floor = map(str.strip, floor.rsplit("=", 1))
    if budget and "=" in budget:
        percentile, budget = map(str.strip, budget.split("=", 1))
    try:
        return Question(
            by=tuple(key.strip() for keys in by for key in keys.split(",") if key.strip()),
            score=score,
            metric=metric or "duration",
            percentile=None if percentile is None else _percentile(str(percentile)),
            budget_ms=None if budget is None else _entry(budget, "budget").duration_ms(),
            floor=None if floor is None else _entry(floor, "floor").score(),
            max_errors=None if max_errors is None else _entry(max_errors, "errors").fraction(),
            headroom=HEADROOM if headroom is None else _headroom(str(headroom)),
            prefer=prefer,
        )
    except BadEntry as error:
        raise TailgateError(str(error)) from None


def _entry(value: object, name: str) -> Entry:
    return Entry(value, name, name)


def _percentile(typed: str) -> float:
    key = typed if typed[:1].isalpha() else f"p{typed}"
    if (rank := Entry(None, key, "percentile").percentile()) is None:
        raise BadEntry(f"percentile: {typed!r} is not one; write one like 95")
    return rank


def _headroom(typed: str) -> float:
    is_zero = re.fullmatch(r"0(\.0*)? *%?", typed.strip())
    return 0 if is_zero else _entry(typed, "headroom").fraction()
