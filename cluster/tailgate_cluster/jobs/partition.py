"""Some traces of a lake, shown to the single node's writer as its store.

So both merge late and repeated spans, limit names and attribute by the very same code.
"""

from collections.abc import Sequence

import polars as pl

from tailgate_cluster.jobs.changes import Change, Work
from tailgate_cluster.lake import Entry, parquet, trace_index
from tailgate_collector.pipeline import Writer
from tailgate_collector.span_table import IS_LATE_SCORE, SCHEMA, TRACE
from tailgate_sql.schema import large_values, portable
from tailgate_sql.schema.large_values import Split
from tailgate_sql.schema.portable import DECLARED, PHASES, REQUESTS, RESOURCES, SPANS
from tailgate_sql.store import Facts
from tailgate_sql.store.scratch import Counted, Scratch

OF_TRACES = (SPANS, PHASES, REQUESTS)
SPAN = [*TRACE, "span_id"]
ROWS_PER_BATCH = 2**32  # a value's id is its batch times this, and its row

_START_NS = pl.col("started_at").dt.epoch("us") * 1000 + pl.col("start_extra_ns")
_TIMES = {"start_ns": _START_NS, "end_ns": _START_NS + pl.col("duration_ns")}
_RECEIVED = [
    *(name for name in SCHEMA if name not in (*_TIMES, "resource")),
    *("batch", "started_at", "start_extra_ns", "duration_ns", "resource_id", "large_values"),
]
_DECLARATION = ["action", "step", "budget", "release", "environment"]

Tables = dict[str, pl.DataFrame]


class Partition(Scratch):
    def __init__(self, work: Work) -> None:
        super().__init__()
        self.work = work
        self.added: list[Tables] = []
        self.change = Change()
        self._texts: dict[int, str] = {}
        self._stored = SCHEMA.to_frame()

    def writer(self) -> Writer:
        state = self.work.snapshot.state
        self.follow(state.rules, state.names)
        writer = Writer(self)
        writer.budgets = lambda: self.work.budgets
        return writer

    def read(self, traces: pl.DataFrame, table: str, columns: Sequence[str] = ()) -> pl.DataFrame:
        """The rows of these traces in their batches."""
        parts = [portable.empty(table).select(columns or pl.all())]
        for group in self.work.snapshot.groups_of(traces["batch"]):
            rows = parquet.frame_of(self.work.objects, [group], table, columns or None)
            parts.append(rows.join(traces, ["batch", *TRACE], "semi", maintain_order="left"))
        return pl.concat(parts)

    def senders(self, traces: pl.DataFrame) -> pl.DataFrame:
        groups = self.work.snapshot.groups_of(traces["batch"])
        return one_of_each_sender(parquet.frame_of(self.work.objects, groups, RESOURCES))

    def as_received(self, spans: pl.DataFrame, senders: pl.DataFrame) -> pl.DataFrame:
        if len(large := spans.filter(pl.col("large_values").is_not_null())):
            self._texts |= zip(large_values.digests(large), large["large_values"], strict=True)
        described = spans.join(senders["resource_id", "resource"], "resource_id", "left")
        return described.with_columns(**_TIMES).select(SCHEMA.names())

    def locate(self, spans: pl.DataFrame, batches: range | None = None) -> pl.DataFrame:
        """The index only suggests batches, so the files have the last word."""
        likely = trace_index.locate(self.work.snapshot, spans.select(TRACE).unique())
        stored = self.read(likely, SPANS, _RECEIVED)
        self._stored = self.as_received(stored, self.senders(likely))
        found = stored.select("batch", *TRACE).unique()
        only_facts = self.read(likely.join(found, TRACE, "anti"), REQUESTS, found.columns)
        return pl.concat([found, only_facts.unique()])

    def spans_of(self, located: pl.DataFrame) -> pl.DataFrame:
        return self._stored

    def save_values(self, split: Split) -> None:
        self._texts |= split.texts
        self.change.large_keys |= split.keys

    def with_values(self, spans: pl.DataFrame) -> pl.DataFrame:
        return large_values.restored(spans, large_values.digests(spans), self._texts)

    def remove(self, located: pl.DataFrame) -> None:
        self.change.moved = located

    def new_batch(self, spans: int, *, imported: bool) -> int:
        return 0  # the task knows it

    def add(self, facts: Facts, batch: int) -> None:
        rows = facts.as_rows(lambda steps: steps.alias("steps"))
        described = {RESOURCES: facts.resources, DECLARED: facts.declared_budgets}
        self.added.append(dict(zip(OF_TRACES, rows, strict=True)) | described)

    def tables(self) -> Tables:
        """Those of every `add`, with the lake's columns."""
        return {
            table: pl.concat(portable.conformed(table, each[table]) for each in self.added)
            for table in (*OF_TRACES, RESOURCES, DECLARED)
        }

    def with_large_values(self, spans: pl.DataFrame, batch: int) -> pl.DataFrame:
        if not self._texts:
            return spans
        digests = large_values.digests(spans)
        texts = pl.Series([self._texts.get(digest) for digest in digests], dtype=pl.String)
        ids = pl.int_range(pl.len(), dtype=pl.Int64) + batch * ROWS_PER_BATCH
        return spans.with_columns(
            large_values=texts, value_id=pl.when(texts.is_not_null()).then(ids)
        )

    def finish(self, counted: Sequence[Counted], senders: pl.DataFrame) -> Change:
        self.change.add_rollups(self.work, self.rollups_of(counted, senders))
        known = self.work.snapshot.state.names
        self.change.names = {
            kind: sorted(set(names).difference(known.get(kind, ())))
            for kind, names in self.names().items()
        }
        self.change.pooled = self.pooled()
        return self.change

    def taken_out(self, traces: pl.DataFrame) -> list[Counted]:
        """Their requests, as each group had them rolled up."""
        requests = self.read(traces, REQUESTS)
        groups: dict[tuple[str, ...], list[Entry]] = {}
        for group in self.work.snapshot.groups_of(traces["batch"]):
            groups.setdefault(group.keys, []).append(group)
        batch = pl.col("batch")
        return [
            Counted(
                requests.filter(pl.any_horizontal(batch.is_between(g.first, g.last) for g in own)),
                keys,
                -1,
            )
            for keys, own in groups.items()
        ]


def with_value_ids(requests: pl.DataFrame, spans: pl.DataFrame) -> pl.DataFrame:
    if not spans["value_id"].count():
        return requests
    return requests.update(spans.select(*SPAN, "value_id"), SPAN)


def rootless(spans: pl.DataFrame, requests: pl.DataFrame) -> pl.DataFrame:
    """The traces that would have a request if their missing parents were given up on."""
    strays = spans.filter(pl.col("request_id").is_null() & ~IS_LATE_SCORE)
    traces = strays.group_by(TRACE).agg(has_root=(pl.col("parent_id") == 0).any())
    return traces.filter(~pl.col("has_root")).join(requests, TRACE, "anti").select(TRACE)


def one_of_each_sender(resources: pl.DataFrame) -> pl.DataFrame:
    """The texts of one differ only in a count that rises, so the longest and last is newest."""
    by_age = resources.sort(pl.col("resource").str.len_bytes(), "resource")
    return by_age.unique("resource_id", keep="last", maintain_order=True)


def one_of_each_declaration(declared: pl.DataFrame) -> pl.DataFrame:
    ends = pl.col("first_ns").min(), pl.col("last_ns").max()
    return declared.group_by(_DECLARATION, maintain_order=True).agg(ends)
