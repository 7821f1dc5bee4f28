"""Counts requests. Rollups give the same counts sooner, where they cover the condition."""

from collections.abc import Sequence
from typing import Literal

import polars as pl

from tailgate_sql.read.columns import Column
from tailgate_sql.read.filters import Filter, known
from tailgate_sql.read.rollups import RollupReader

_MOST_CHOICES = 500


class CountReader(RollupReader):
    def count(self, chosen: Filter) -> int:
        """Those that can still be read."""
        sql = f"SELECT sum(requests)::BIGINT FROM ({self._counted(chosen)}) WHERE NOT expired"
        return int(self._summary(sql).item() or 0)

    def counts(
        self, chosen: Filter, by: Sequence[str] = ("action", "service", "environment", "release")
    ) -> pl.DataFrame:
        """For each group, oldest first: its `requests`, whether any is `simulated`, when the
        `first` and the `last` began, and how many have `expired` and are only in rollups."""
        groups = "".join(f"{column}, " for column in by)
        return self._summary(f"""
            FROM (
                SELECT {groups} coalesce(sum(requests), 0)::BIGINT AS requests,
                    bool_or(simulated) AS simulated, min(first) AS first, max(last) AS last,
                    coalesce(sum(requests) FILTER (expired), 0)::BIGINT AS expired
                FROM ({self._counted(chosen, f"{groups} simulated,")}) GROUP BY ALL
            ) WHERE {"requests > 0" if by else "true"} ORDER BY first, {groups} last
        """)

    def commonest(self, chosen: Filter, column: Column, most: int) -> dict[str | None, int]:
        rows = self._counted(chosen, f"{column.sql} AS value,")
        if not self.has_rollups(chosen.where(known(column))):
            rows = f"SELECT {column.sql} AS value, 1 AS requests {self._rows(chosen)}"
        found = self._summary(f"""
            SELECT value, sum(requests)::BIGINT FROM ({rows})
            GROUP BY 1 HAVING sum(requests) > 0 ORDER BY 2 DESC, 1 LIMIT {most:d}
        """)
        return dict(found.rows())

    def releases(self, chosen: Filter) -> pl.DataFrame:
        """Each service's releases, oldest first, and whether any of their requests is `chosen`."""
        by, labelled = ["service", "release"], known("release")
        every = self.counts(Filter(exact=chosen.exact).where(labelled), by)
        some = self.counts(chosen.where(labelled), by) if chosen.conditions else every
        found = every.join(some.select(*by, chosen=True), by, "left")
        return found.select(*by, "first", pl.col("chosen").fill_null(False)).sort(
            "first", "release"
        )

    def newest_first(self, column: Literal["release", "environment"]) -> list[str]:
        found = self.counts(Filter().where(known(column), load_run=None), [column])
        return found[column].reverse().head(_MOST_CHOICES).to_list()
