"""Adds whole traces to a store, finds them and removes them."""

import polars as pl

from tailgate.attributes import DROPPED_SPANS
from tailgate_sql.schema.large_values import Split
from tailgate_sql.store import rollups, trace_index, values
from tailgate_sql.store.database import Database
from tailgate_sql.store.facts import Facts, or_null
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

    def save_values(self, split: Split) -> None:
        values.save(self, split)

    def with_values(self, spans: pl.DataFrame) -> pl.DataFrame:
        return values.with_values(self, spans)

    def add(self, facts: Facts, batch: int) -> None:
        """Add traces that are not in the store, and whose large values are."""
        spans, phases, requests = facts.as_rows(self.step_ids)
        spans = spans.with_columns(_UNUSUAL_PARENT, or_null("uncharged_ns", 0))
        spans, requests = values.with_ids(self, spans, requests)
        traces = facts.spans.select(_TRACE).unique(maintain_order=True)
        self.insert(batch, _traces=traces, _spans=spans, _phases=phases, _requests=requests)
        rollups.add_to_earlier_batch(self, traces, batch)
        self.describe(facts.resources, facts.declared_budgets)

    def insert(self, batch: int, **tables: pl.DataFrame) -> None:
        for table, rows in tables.items():
            if len(rows):
                insert = f"INSERT INTO {table} BY NAME SELECT *, {batch} AS batch FROM incoming"
                self.execute(insert, incoming=rows)

    def describe(self, resources: pl.DataFrame, declared: pl.DataFrame | None = None) -> None:
        """Learn of senders, and of the budgets that their code declares."""
        if len(resources):
            self.execute(_MERGE_RESOURCES, incoming=resources)
        if declared is not None and len(declared):
            self.execute(_MERGE_DECLARED, incoming=declared)

    def step_ids(self, steps: pl.Series) -> pl.Series:
        names = steps.unique().drop_nulls().sort().to_frame("step")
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
        ids = steps.replace_strict(known["step"], known["step_id"], return_dtype=pl.Int32)
        return ids.alias("step_ids")


_IS_OUTERMOST = pl.col("span_id") == pl.col("request_id")
_UNUSUAL_PARENT = or_null("parent_id", pl.when(_IS_OUTERMOST).then(0).otherwise("request_id"))
