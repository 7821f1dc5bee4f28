"""Which requests to read: conditions, a window, and a random sample."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from tailgate_sql.read.columns import Column, request_sql
from tailgate_sql.text import exact_literal, joined_with_and, literals

_Value = str | float | datetime | None

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


@dataclass(frozen=True)
class Condition:
    """A test of one request. Make it with the functions below."""

    sql: str


@dataclass(frozen=True)
class Filter:
    conditions: tuple[Condition, ...] = ()
    since: datetime | None = None
    until: datetime | None = None
    share: float = 1  # of the matching requests, chosen at random
    runs: tuple[tuple[int, int], ...] = ()  # if any, only those that began within these, in µs
    batches: tuple[int, ...] = ()  # if any, those that hold them, so that reads skip the others
    exact: bool = False  # no rollup may stand for them

    def where(self, *conditions: Condition | None, **values: _Value) -> "Filter":
        added = (*conditions, *(equal(**{column: value}) for column, value in values.items()))
        return replace(self, conditions=(*self.conditions, *filter(None, added)))

    def between(self, since: datetime | None, until: datetime | None) -> "Filter":
        """With another window, which holds `since` but not `until`."""
        return replace(self, since=since, until=until)

    def sampled(self, count: int, most: int | None) -> "Filter":
        """About `most` or fewer of the `count` that match. Their ids choose, so it never varies.

        Narrow first and sample last, or a small segment loses its requests.
        """
        if most is None or count <= most:
            return self
        return replace(self, share=self.share / math.ceil(count / most))

    @property
    def is_sample(self) -> bool:
        return self.share < 1 or bool(self.runs)

    @property
    def condition(self) -> Condition:
        return all_of(
            compare("random", "<", int(self.share * 2**64)) if self.share < 1 else None,
            *self.conditions,
            compare("started_at", ">=", self.since) if self.since else None,
            compare("started_at", "<", self.until) if self.until else None,
            any_of(*map(began_within, self.runs)) if self.runs else None,
            one_of("batch", self.batches) if self.batches else None,
        )

    @property
    def sql(self) -> str:
        return self.condition.sql


def equal(**values: _Value) -> Condition:
    """None matches a missing value."""
    return all_of(
        *(
            Condition(f"{request_sql(column)} IS NULL")
            if value is None
            else compare(column, "=", value)
            for column, value in values.items()
        )
    )


def known(column: str | Column) -> Condition:
    return Condition(f"{request_sql(column)} IS NOT NULL")


def compare(
    column: str | Column, sign: Literal["<", "<=", "=", ">=", ">"], value: _Value
) -> Condition:
    return Condition(f"{request_sql(column)} {sign} {exact_literal(value)}")


def within(column: str, low: _Value, high: _Value) -> Condition:
    """Both ends are included."""
    return all_of(compare(column, ">=", low), compare(column, "<=", high))


def began_within(run: tuple[int, int]) -> Condition:
    return within("started_at", *(_EPOCH + us * _MICROSECOND for us in run))


def in_part(part: int, parts: int) -> Condition:
    """Each request is in one of so many."""
    return Condition(f"{request_sql('random')} % {parts:d} = {part:d}")


def one_of(column: str | Column, values: Iterable[Any]) -> Condition:
    return Condition(f"{request_sql(column)} IN ({literals(values)})")


def ran_step(*steps: str) -> Condition:
    ids = f"SELECT coalesce(list(step_id), []) FROM _steps WHERE step IN ({literals(steps)})"
    return Condition(f"list_has_any(_step_ids, ({ids}))")


def all_of(*conditions: Condition | None) -> Condition:
    return Condition(joined_with_and(*(each.sql for each in conditions if each)))


def any_of(*conditions: Condition) -> Condition:
    return Condition(" OR ".join(f"({each.sql})" for each in conditions) or "false")


def unless(condition: Condition) -> Condition:
    return Condition(f"({condition.sql}) IS NOT TRUE")


def matches(condition: Condition) -> Column:
    return Column(f"coalesce({condition.sql}, false)")
