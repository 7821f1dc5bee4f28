"""Adds whole traces to a store, finds them and removes them."""

import numpy as np
import polars as pl

from tailgate.attributes import DROPPED_SPANS
from tailgate_sql.store import rollups, trace_index, values
from tailgate_sql.store.database import Database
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
    FROM _stored_spans JOIN _resources USING (resource_id)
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


class Store(Database):
    def locate(self, spans: pl.DataFrame, batches: range | None = None) -> pl.DataFrame:
        """Which of these spans' traces are stored, and in which batch. `batches` may say where."""
        traces = spans.select(_TRACE).unique()
        places = (
            [f"batch >= {batches.start} AND batch < {batches.stop}"]
            if batches
            else trace_index.likely_batches(self, traces)
        )
        likely = " UNION ALL ".join(f"FROM _traces WHERE {each}" for each in places)
        return self.execute(
            f"FROM ({likely}) SEMI JOIN incoming USING (trace_hi, trace_lo)", incoming=traces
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
        if not len(located):
            return
        chosen = (
            f"batch IN ({literals(located['batch'].unique())}) AND EXISTS (FROM incoming AS i "
            "WHERE i.trace_hi = old.trace_hi AND i.trace_lo = old.trace_lo)"
        )
        copies = rollups.withdraw(self, chosen, located)
        for table in (*_TRACE_TABLES, *copies):
            self.execute(f"DELETE FROM {table} AS old WHERE {chosen}", incoming=located[_TRACE])

    def new_batch(self, spans: int, *, imported: bool) -> int:
        batch = self.last_batch() + 1
        self.set_setting("last_batch", str(batch))
        self.execute(
            "INSERT INTO _batches VALUES (?, now(), now(), ?, ?, true)", [batch, spans, imported]
        )
        return batch

    def add(self, facts: Facts, batch: int) -> None:
        """Add traces that are not in the store, and whose large values are."""
        spans = _as_stored(facts.spans).with_columns(_UNUSUAL_PARENT, _or_null("uncharged_ns", 0))
        requests = facts.requests.with_columns(
            _STARTED_AT, **self._step_lists(facts.steps, len(facts.requests))
        ).drop("start_ns")
        spans, requests = values.with_ids(self, spans, requests)
        tables = {
            "_traces": facts.spans.select(_TRACE).unique(maintain_order=True),
            "_spans": spans,
            "_phases": _as_stored(facts.phases),
            "_requests": requests,
        }
        for table, rows in tables.items():
            if len(rows):
                insert = f"INSERT INTO {table} BY NAME SELECT *, {batch} AS batch FROM incoming"
                self.execute(insert, incoming=rows)
        rollups.add_to_earlier_batch(self, tables["_traces"], batch)
        self.execute(_MERGE_RESOURCES, incoming=facts.resources)
        if len(facts.declared_budgets):
            self.execute(_MERGE_DECLARED, incoming=facts.declared_budgets)

    def _step_lists(self, steps: pl.DataFrame, requests: int) -> dict[str, pl.Series]:
        lengths = np.bincount(steps["request"].to_numpy(), minlength=requests)
        steps = steps.with_columns(overlap_ns=pl.col("wall_ns") - pl.col("critical_ns"))
        steps = steps.with_columns(
            _or_null("overlap_ns", 0), _or_null("before_token_ns", pl.col("critical_ns"))
        )
        columns = {
            "step_ids": self._step_ids(steps["step"]),
            "step_critical_ns": steps["critical_ns"],
            "step_overlap_ns": steps["overlap_ns"],
            "step_calls": steps["calls"].cast(pl.Int32),
            "step_before_token_ns": steps["before_token_ns"],
        }
        if steps["call_ns"].count():
            columns["step_call_ns"] = steps["call_ns"]
        return {name: lists(each, lengths) for name, each in columns.items()}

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
_IS_OUTERMOST = pl.col("span_id") == pl.col("request_id")


def _or_null(column: str, usual: pl.Expr | int) -> pl.Expr:
    return pl.when(pl.col(column).ne_missing(usual)).then(column)


_UNUSUAL_PARENT = _or_null("parent_id", pl.when(_IS_OUTERMOST).then(0).otherwise("request_id"))


def _as_stored(intervals: pl.DataFrame) -> pl.DataFrame:
    duration = pl.col("end_ns") - pl.col("start_ns")
    return intervals.with_columns(
        _STARTED_AT,
        start_extra_ns=(pl.col("start_ns") % 1000).cast(pl.UInt16),
        duration_ns=duration,
        uncharged_ns=duration - pl.col("critical_ns"),
    ).drop("start_ns", "end_ns", "critical_ns")
