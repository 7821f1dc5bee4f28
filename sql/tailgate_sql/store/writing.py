"""Writes facts to a store. One thread of one process does so at a time."""

import json
import logging
import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import polars as pl
from duckdb import DuckDBPyConnection

from tailgate.attributes import DROPPED_SPANS
from tailgate_budgets import TailgateError
from tailgate_sql.files import Presence, open_or_find, presence, reserve
from tailgate_sql.query import OpenClient
from tailgate_sql.store.facts import Facts, lists
from tailgate_sql.text import literals

_TRACE = ["trace_hi", "trace_lo"]
_TRACE_TABLES = ("_traces", "_spans", "_phases", "_requests")

_RECEIVED_SPANS = """
    SELECT
        trace_hi, trace_lo, span_id, parent_id, follows, name, kind,
        epoch_us(started_at) * 1000 + start_extra_ns AS start_ns,
        start_ns + duration_ns AS end_ns,
        status, attributes, resource, status_message, trace_state, scope, events,
        dropped_events, links, release_label
    FROM _spans JOIN _resources USING (resource_id)
"""

_DROPPED = f"coalesce(try_cast({{}}.resource ->> '{DROPPED_SPANS}' AS UINTEGER), 0)"
_MERGE_RESOURCES = f"""
    MERGE INTO _resources AS known USING (
        SELECT DISTINCT ON (resource_id) * FROM incoming ORDER BY {_DROPPED.format("incoming")} DESC
    ) AS newest USING (resource_id)
    WHEN MATCHED AND {_DROPPED.format("newest")} > {_DROPPED.format("known")} THEN
        UPDATE SET resource = newest.resource
    WHEN NOT MATCHED THEN INSERT BY NAME
"""
_MERGE_DECLARED = """
    MERGE INTO _declared_budgets AS known USING incoming
    ON (known.action, known.step, known.budget, known.release, known.environment)
        IS NOT DISTINCT FROM
        (incoming.action, incoming.step, incoming.budget, incoming.release, incoming.environment)
    WHEN MATCHED THEN UPDATE SET
        first_ns = least(known.first_ns, incoming.first_ns),
        last_ns = greatest(known.last_ns, incoming.last_ns)
    WHEN NOT MATCHED THEN INSERT BY NAME
"""


class Store:
    def __init__(self, path: Path, connection: DuckDBPyConnection) -> None:
        self.path = path
        self._root = connection
        self._connection = connection.cursor()
        self.client = OpenClient(connection)
        self.version = 0  # rises with every commit
        self.copying = threading.Lock()  # held by a backup
        try:
            self._announce()
        except OSError as error:
            connection.close()
            raise TailgateError(
                f"cannot write beside {path}: {error.strerror}; mend that and run this again"
            ) from error

    def _announce(self) -> None:
        try:
            presence.announce(self.path, Presence(os.getpid()))
        except OSError:
            reserve.release(self.path)
            presence.announce(self.path, Presence(os.getpid()))

    @classmethod
    def open(cls, path: Path) -> "Store | Presence":
        """Open or create the store, unless a server has it."""
        found = open_or_find(path, write=True)
        return found if isinstance(found, Presence) else cls(path, found)

    def close(self) -> None:
        self._connection.close()
        self._root.close()
        presence.withdraw(self.path)

    def reopen_if_failed(self) -> None:
        """Reopen the file if DuckDB has given it up, as it does after some failed writes."""
        with suppress(duckdb.Error):
            self._connection.execute("SELECT count(*) FROM _meta").fetchall()
            return
        with self.client.alone(0):
            for connection in (self._connection, self._root):
                with suppress(duckdb.Error):
                    connection.close()
            found = open_or_find(self.path, write=True)
            if isinstance(found, Presence):
                raise OSError(f"another server has taken {self.path}")
            self._root = self.client.connection = found
            self._connection = found.cursor()
            self.version += 1
        logging.getLogger("tailgate").info("Reopened %s after a failed write", self.path)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self._connection.begin()
        try:
            yield
            self._connection.commit()
            self.version += 1
        except BaseException:
            with suppress(duckdb.Error):  # a failed commit has rolled back already
                self._connection.rollback()
            raise

    def execute(
        self, sql: str, parameters: Sequence[Any] = (), incoming: pl.DataFrame | None = None
    ) -> pl.DataFrame:
        """Run one statement with full rights, in which `incoming` is a table."""
        if incoming is not None:
            self._connection.register("incoming", incoming.to_arrow())
        relation = self._connection.sql(sql, params=list(parameters) or None)
        result: pl.DataFrame = pl.DataFrame() if relation is None else relation.pl()
        if incoming is not None:
            self._connection.unregister("incoming")
        return result

    def setting(self, key: str) -> str | None:
        found = self.execute("SELECT value FROM _meta WHERE key = ?", [key])
        return found.item() if len(found) else None

    def set_setting(self, key: str, value: str) -> None:
        self.execute("INSERT OR REPLACE INTO _meta VALUES (?, ?)", [key, value])

    def count(self, increments: Mapping[str, int]) -> None:
        if increments:
            self.execute(
                "INSERT INTO _counters FROM incoming "
                "ON CONFLICT DO UPDATE SET value = "
                "excluded.value + CASE WHEN excluded.name LIKE 'last %' THEN 0 ELSE value END",
                incoming=pl.DataFrame({"name": list(increments), "value": increments.values()}),
            )

    def counts(self) -> dict[str, Any]:
        """The totals of what `count` was given."""
        counts = self.execute("FROM _counts").row(0, named=True)
        return counts | {"refused_because": json.loads(counts["refused_because"])}

    def missing_data(self) -> dict[str, int]:
        """Incomplete traces, and spans that senders dropped. It scans the spans."""
        return self.execute(
            "SELECT (FROM _incomplete) AS incomplete, (FROM _sender_drops) AS dropped_by_senders"
        ).row(0, named=True)

    def locate(self, spans: pl.DataFrame) -> pl.DataFrame:
        """Which of these spans' traces are stored, and in which batch."""
        traces = spans.select(_TRACE).unique()
        return self.execute(
            "FROM _traces SEMI JOIN incoming USING (trace_hi, trace_lo)", incoming=traces
        )

    def spans_of(self, located: pl.DataFrame) -> pl.DataFrame:
        """The spans of traces that `locate` found, as they were received."""
        return self.execute(
            f"{_RECEIVED_SPANS} SEMI JOIN incoming USING (trace_hi, trace_lo) "
            f"WHERE batch IN ({literals(located['batch'].unique())})",
            incoming=located.select(_TRACE),
        )

    def spans_in_batches(self, first: int, last: int) -> pl.DataFrame:
        return self.execute(f"{_RECEIVED_SPANS} WHERE batch BETWEEN ? AND ?", [first, last])

    def remove(self, located: pl.DataFrame) -> None:
        for table in _TRACE_TABLES if len(located) else ():
            self.execute(
                f"DELETE FROM {table} AS old USING incoming "
                f"WHERE old.batch IN ({literals(located['batch'].unique())}) "
                "AND old.trace_hi = incoming.trace_hi AND old.trace_lo = incoming.trace_lo",
                incoming=located.select(_TRACE),
            )

    def last_batch(self) -> int:
        return int(self.setting("last_batch") or 0)

    def new_batch(self, spans: int, *, imported: bool) -> int:
        batch = self.last_batch() + 1
        self.set_setting("last_batch", str(batch))
        self.execute(
            "INSERT INTO _batches VALUES (?, now(), now(), ?, ?, true)", [batch, spans, imported]
        )
        return batch

    def add(self, facts: Facts, batch: int) -> None:
        """Add traces that are not in the store."""
        tables = {
            "_traces": facts.spans.select(_TRACE).unique(maintain_order=True),
            "_spans": _as_stored(facts.spans),
            "_phases": _as_stored(facts.phases),
            "_requests": facts.requests.with_columns(
                _STARTED_AT, **self._step_lists(facts.steps, len(facts.requests))
            ).drop("start_ns"),
        }
        for table, rows in tables.items():
            if len(rows):
                insert = f"INSERT INTO {table} BY NAME SELECT *, {batch} AS batch FROM incoming"
                self.execute(insert, incoming=rows)
        self.execute(_MERGE_RESOURCES, incoming=facts.resources)
        if len(facts.declared_budgets):
            self.execute(_MERGE_DECLARED, incoming=facts.declared_budgets)

    def _step_lists(self, steps: pl.DataFrame, requests: int) -> dict[str, pl.Series]:
        lengths = np.bincount(steps["request"].to_numpy(), minlength=requests)
        columns = {
            "step_ids": self._step_ids(steps["step"]),
            "step_critical_ns": steps["critical_ns"],
            "step_overlap_ns": steps["wall_ns"] - steps["critical_ns"],
            "step_calls": steps["calls"].cast(pl.Int32),
            "step_call_ns": steps["call_ns"],
            "step_before_token_ns": steps["before_token_ns"],
        }
        return {name: lists(values, lengths) for name, values in columns.items()}

    def _step_ids(self, steps: pl.Series) -> pl.Series:
        names = steps.unique().sort().to_frame("step")
        known = self.execute("FROM _steps SEMI JOIN incoming USING (step)", incoming=names)
        if len(known) < len(names):
            added = self.execute(
                "INSERT INTO _steps "
                "SELECT (SELECT coalesce(max(step_id), -1) FROM _steps) + row_number() OVER (), "
                "step "
                "FROM incoming RETURNING *",
                incoming=names.join(known, on="step", how="anti", maintain_order="left"),
            )
            known = pl.concat([known, added])
        return steps.replace_strict(known["step"], known["step_id"], return_dtype=pl.Int32)


_STARTED_AT = (pl.col("start_ns") // 1000).cast(pl.Datetime("us", "UTC")).alias("started_at")


def _as_stored(intervals: pl.DataFrame) -> pl.DataFrame:
    duration = pl.col("end_ns") - pl.col("start_ns")
    return intervals.with_columns(
        _STARTED_AT,
        start_extra_ns=(pl.col("start_ns") % 1000).cast(pl.UInt16),
        duration_ns=duration,
        uncharged_ns=duration - pl.col("critical_ns"),
    ).drop("start_ns", "end_ns", "critical_ns")
