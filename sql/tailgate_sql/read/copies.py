"""Reads what a copy of a store needs besides spans: requests and rollups that outlived them."""

from collections.abc import Iterator
from datetime import timedelta

import polars as pl

from tailgate_sql.read.filters import Filter
from tailgate_sql.read.requests import RequestReader
from tailgate_sql.read.rollups import at_minute, from_to, whole_minutes
from tailgate_sql.schema import portable
from tailgate_sql.schema.portable import DECLARED, REQUESTS, RESOURCES, ROLLUPS

_MINUTE, _HOUR = timedelta(minutes=1), 60
_REQUESTS_PER_CHUNK = 50_000
_TRAFFIC = ["action", "service", "environment", "region", "load_run"]


class CopyReader(RequestReader):
    def last_batch(self) -> int:
        return int(self._summary("SELECT coalesce(max(batch), 0) FROM _batches").item())

    def birth_of(self, batch: int) -> int | None:
        """When that batch arrived, in microseconds."""
        found = f"SELECT epoch_us(min(arrived_at)) FROM _batches WHERE batch = {batch:d}"
        moment: int | None = self._summary(found).item()
        return moment

    def expired_rollups(self, window: Filter) -> Iterator[tuple[Filter, pl.DataFrame]]:
        """An hour at a time, with that hour."""
        expired = "series IN (SELECT series FROM _series WHERE expired)"
        first, end = whole_minutes(window)
        hours = self._summary(f"""
            SELECT DISTINCT minute FROM _rollups_1h
            WHERE {expired} AND {from_to(first - _HOUR + 1, end)} ORDER BY 1
        """)
        for hour in hours["minute"]:
            within = from_to(max(first, hour), min(end, hour + _HOUR))
            rows = self._frame(
                portable.named_rollups(f"FROM _rollups_1m WHERE {within} AND {expired}")
            )
            chosen = Filter().between(at_minute(hour), at_minute(hour + _HOUR))
            yield chosen, portable.conformed(ROLLUPS, portable.with_edges(rows))

    def minutes_with_requests(self, window: Filter) -> pl.DataFrame:
        """Each `minute`, with the columns that tell one kind of traffic from another."""
        columns = ", ".join(_TRAFFIC)
        found = self._frame(f"""
            SELECT date_trunc('minute', first) AS minute, {columns}
            FROM ({self._counted(window, f"{columns},", _MINUTE)}) WHERE requests > 0 GROUP BY ALL
        """)
        return found.cast({"minute": portable.empty(ROLLUPS).schema["minute"]})

    def requests_without_spans(self, window: Filter) -> Iterator[list[pl.DataFrame]]:
        """Some at a time, with their resources, and the budgets that code has declared."""
        chunks = self._frame(f"""
            SELECT min(batch), max(batch) FROM (
                SELECT _batch AS batch,
                    (sum(count(*)) OVER (ORDER BY _batch) - 1) // {_REQUESTS_PER_CHUNK} AS part
                {self._rows(window)} GROUP BY _batch
            ) GROUP BY part ORDER BY part
        """)
        for first, last in chunks.rows():
            within = f"batch BETWEEN {first} AND {last}"
            rows = self._frame(f"""
                SELECT *, value_id AS _value_id
                FROM (FROM _requests WHERE {within} AND {window.sql})
                ANTI JOIN (SELECT trace_hi, trace_lo FROM _spans WHERE {within})
                    USING (trace_hi, trace_lo)
            """)
            if len(rows):
                yield self._portable(self._with_large_values(rows).drop("value_id"))

    def _portable(self, requests: pl.DataFrame) -> list[pl.DataFrame]:
        names = self.step_names()
        named = portable.with_steps_as(
            requests, "step_ids", lambda ids: ids.replace_strict(names, default=None).alias("steps")
        )
        resources = self._frame("FROM _resources").join(requests, "resource_id", "semi")
        tables = {
            REQUESTS: named,
            RESOURCES: resources,
            DECLARED: self._frame("FROM _declared_budgets"),
        }
        return [portable.conformed(table, rows) for table, rows in tables.items()]
