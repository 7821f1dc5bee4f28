"""Puts a window together from rollups of several widths, and from requests where they end."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cached_property

from tailgate_sql import schema
from tailgate_sql.query import hints
from tailgate_sql.read.catalog import CatalogReader
from tailgate_sql.read.filters import Condition, Filter
from tailgate_sql.schema.mentions import mentions
from tailgate_sql.schema.rollups import (
    DIMENSIONS,
    MINUTES,
    PROGRESS,
    REQUESTS,
    TIERS,
    Progress,
)
from tailgate_sql.text import joined_with_and

_MINUTE = timedelta(minutes=1)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NOT_IN_SERIES = {
    *schema.request_columns(),
    *("_request_rows", "_requests", "requests"),
} - {*DIMENSIONS, "_resource_id"}
_ROLLED = f"""(
    SELECT coalesce(max(value::JSON ->> 'rolled')::INT, 0) FROM _meta WHERE key = '{PROGRESS}'
)"""
_RESTARTED = "the rollups are being made afresh; try again"


class RollupReader(CatalogReader):
    @cached_property
    def _progress(self) -> Progress:
        """As it was when first needed, which stays true of the sample tiers."""
        progress = Progress.decode(self._settings.get(PROGRESS))
        is_alike = progress.hash_check == int(self._settings["hash"])
        return progress if is_alike else replace(progress, sampled=0)

    def has_rollups(self, chosen: Filter) -> bool:
        """Whether they can stand for these requests."""
        if chosen.is_sample or chosen.exact or not self._progress.parts:
            return False
        found = mentions(chosen.between(None, None).sql)
        is_covered = found.words.isdisjoint(_NOT_IN_SERIES) and not found.is_obscure
        return is_covered and found.keys.issubset(self._progress.keys)

    def _rows(self, chosen: Filter) -> str:
        """A random part comes from the smallest tier that holds it."""
        tier = next((name for name, one_in in TIERS.items() if chosen.share * one_in <= 1), None)
        if tier is None or not (sampled := self._progress.sampled):
            if self.is_lake:
                chosen = chosen.where(_for_workers(chosen))
            return f"FROM _request_rows WHERE {chosen.sql}"
        return f"""FROM (
            FROM _rows_of('{tier}') WHERE _batch <= {sampled}
            UNION ALL FROM _request_rows WHERE _batch > {sampled}
        ) AS _request_rows WHERE {chosen.sql}"""

    def _union(
        self,
        chosen: Filter,
        width: timedelta | None,
        measures: str,
        from_rollups: Callable[[str], str],
        from_requests: Callable[[str], str],
    ) -> str:
        """Each function selects the same columns: from rows of rollups with their series, and from
        rows of requests with a `sign`. Rollups serve only where a whole number makes `width`."""
        tables = {t: m for t, m in MINUTES.items() if width is None or not width % (m * _MINUTE)}
        first, end = whole_minutes(chosen)
        if not self.has_rollups(chosen) or not tables or first >= end:
            return from_requests(_signed(self._rows(chosen).removeprefix("FROM ")))
        inner = chosen.between(at_minute(first), at_minute(end))
        # The rollups may move on before this runs, so it asks again how far they are.
        rolled = self._summary(f"SELECT {_ROLLED}").item()
        guard = f"if({_ROLLED} < {rolled}, error('{_RESTARTED}'), {_ROLLED})"
        unrolled = f"_batch > {rolled} AND _batch > {guard}"
        parts = [
            _signed(f"_request_rows WHERE {unrolled} AND ({inner.sql})"),
            _signed(f"_rows_of('_request_changes') WHERE {inner.sql}", "sign(_batch)"),
        ]
        for edge in ((chosen.since, inner.since), (inner.until, chosen.until)):
            if edge[0] != edge[1]:
                parts.append(_signed(f"_request_rows WHERE {chosen.between(*edge).sql}"))
        cells = " UNION ALL ".join(
            f"FROM {table} WHERE {from_to(*span)} AND measure IN ({measures})"
            for table, span in _pieces(first, end, list(tables.items()))
        )
        series = f"FROM _series WHERE {chosen.between(None, None).sql}"
        return " UNION ALL ".join(
            [
                from_rollups(f"FROM ({cells}) JOIN ({series}) USING (series)"),
                from_requests(" UNION ALL ".join(parts)),
            ]
        )

    def _counted(self, chosen: Filter, columns: str = "", width: timedelta | None = None) -> str:
        """Rows whose `requests` add up, with `first`, `last`, `expired` and these columns."""
        return self._union(
            chosen,
            width,
            str(REQUESTS),
            lambda cells: f"SELECT {columns} requests, first, last, expired {cells}",
            lambda rows: (
                f"SELECT {columns} sign AS requests, if(sign > 0, started_at, NULL) AS first, "
                f"if(sign > 0, started_at, NULL) AS last, false AS expired FROM ({rows})"
            ),
        )


def _for_workers(chosen: Filter) -> Condition | None:
    """Those of its conditions that a request's own row can answer."""
    every = (*chosen.conditions, Filter(share=chosen.share).condition)
    own = (each.sql for each in every if mentions(each.sql).words.isdisjoint(("select", "from")))
    is_worth_it = chosen.share < 1 or bool(chosen.conditions)
    return Condition(hints.carrying(joined_with_and(*own))) if is_worth_it else None


def _signed(rows: str, sign: str = "1") -> str:
    return f"SELECT *, {sign} AS sign FROM {rows}"


def whole_minutes(chosen: Filter) -> tuple[float, float]:
    """The first within its window, and the one after the last."""
    first = -math.inf if chosen.since is None else -((_EPOCH - chosen.since) // _MINUTE)
    return first, math.inf if chosen.until is None else (chosen.until - _EPOCH) // _MINUTE


def at_minute(minute: float) -> datetime | None:
    return None if math.isinf(minute) else _EPOCH + minute * _MINUTE


def from_to(first: float, end: float) -> str:
    return f"minute >= {max(first, -(2**31) + 1):.0f} AND minute < {min(end, 2**31 - 1):.0f}"


def _pieces(
    first: float, end: float, tables: list[tuple[str, int]]
) -> Iterator[tuple[str, tuple[float, float]]]:
    """The widest rollups that fit between two minutes, and narrower ones on either side."""
    if first >= end:
        return
    (table, minutes), *narrower = tables
    low = first if math.isinf(first) else -(-first // minutes) * minutes
    high = end if math.isinf(end) else end // minutes * minutes
    if low >= high:
        yield from _pieces(first, end, narrower)
        return
    yield table, (low, high)
    yield from _pieces(first, low, narrower)
    yield from _pieces(high, end, narrower)
