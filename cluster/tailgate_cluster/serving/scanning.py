"""Reads from a lake's files the rows and columns that a query asks for, and no other file."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import islice

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from tailgate_cluster.jobs.partition import ROWS_PER_BATCH
from tailgate_cluster.lake import File, Snapshot, objects_at, parquet, trace_index
from tailgate_cluster.workers import NoWorkers, Workers, in_order
from tailgate_sql.query import hints
from tailgate_sql.query.external import Comparisons, Scan
from tailgate_sql.schema import portable
from tailgate_sql.schema.portable import REQUESTS, SPANS
from tailgate_sql.store.scratch import Scratch
from tailgate_sql.store.serving import LENGTHS, TRACES, VALUES, Position

_ROWS_PER_TASK = 300_000
_BYTES_PER_TASK = 16 * 2**20
_FILES_PER_TASK = 16
_OF_VALUES = {"value": "large_values", "length": "large_values", "owner_id": "value_id"}
_COSTLY = ("calls", "step", "attributes")
_STEP_IDS = pa.field("step_ids", pa.list_(pa.int32()))
_BOUNDS = {
    "batch": (pl.col("first"), pl.col("last")),
    "started_at": (pl.col("earliest"), pl.col("latest")),
    "value_id": (pl.col("first") * ROWS_PER_BATCH, (pl.col("last") + 1) * ROWS_PER_BATCH),
}


@dataclass(frozen=True)
class Question:
    table: str  # a lake's, or one that is made from its spans
    columns: Sequence[str]
    condition: str = "true"
    tested: Sequence[str] = ()  # the columns that it needs
    hints: Sequence[str] = ()  # conditions that need not be applied
    hash_check: int = 0  # of the DuckDB that wrote those
    step_ids: Mapping[str, int] | None = None  # for requests as a store has them


def answer(url: str, files: Sequence[File], question: Question) -> pa.Table:
    """A task."""
    needed = list(dict.fromkeys([*question.columns, *question.tested]))
    with Scratch() as scratch:
        hinted = (
            question.hints if question.hints and scratch.hash_check() == question.hash_check else ()
        )
        rows = _read(url, files, question, needed, " ".join(hinted).lower())
        masks = [scratch.meeting(rows, hint, as_read=True) for hint in hinted]
        if question.tested:
            masks.append(scratch.meeting(rows.select(question.tested), question.condition))
    rows = rows.select(question.columns)
    return rows if all(pc.all(m).as_py() for m in masks) else rows.filter(reduce(pc.and_, masks))


def _read(
    url: str, files: Sequence[File], question: Question, needed: list[str], hinted: str
) -> pa.Table:
    is_of_values, schema = question.table in (VALUES, LENGTHS), parquet.schema_of(files[0].table)
    stored = (
        [_OF_VALUES.get(name, name) for name in needed] + ["value_id"] if is_of_values else needed
    )
    stored = ["steps" if name == "step_ids" else name for name in stored]
    if hinted:
        kinds = tuple(word for word in _COSTLY if word not in hinted)
        stored += (name for name in schema.names if not name.startswith(kinds))
    stored = list(dict.fromkeys(stored))
    rows = pa.concat_tables(parquet.read(objects_at(url), file, stored) for file in files)
    if is_of_values:
        large = pl.DataFrame(rows).drop_nulls("value_id")
        made = {name: pl.col(_OF_VALUES.get(name, name)) for name in needed}
        if "length" in made:
            made["length"] = made["length"].str.len_bytes().cast(pl.Int64)
        return large.select(**made).to_arrow(compat_level=pl.CompatLevel.oldest())
    if "steps" in rows.column_names and (ids := question.step_ids) is not None:
        known = partial(pl.Series.replace_strict, old=ids, default=-1, return_dtype=pl.Int32)
        numbered = portable.with_steps_as(pl.DataFrame(rows.select(["steps"])), "steps", known)
        rows = rows.append_column("step_ids", numbered.to_series().to_arrow().cast(_STEP_IDS.type))
    for each in (*schema, _STEP_IDS) if hinted else ():
        if each.name not in rows.column_names:
            rows = rows.append_column(each.name, pa.nulls(len(rows), each.type))
    return rows


class Scanner:
    def __init__(self, url: str, workers: Workers | None) -> None:
        self._url, self._workers = url, workers

    def tables(self, files: Sequence[File], question: Question) -> Iterator[pa.Table]:
        """Little is read here, sooner than it could be sent. So is all, while Dask is away."""
        tasks = [partial(answer, self._url, some, question) for some in _in_tasks(files)]
        done = 0
        if self._workers and len(tasks) > 1:
            try:
                for table in in_order(self._workers, tasks):
                    done += 1
                    yield table
            except NoWorkers:
                pass
        yield from (task() for task in islice(tasks, done, None))

    def stand_in(
        self,
        snapshot: Snapshot,
        trusts_hints: bool,
        table: str,
        position: Position,
        step_ids: Callable[[], dict[str, int]],
    ) -> tuple[Scan, int] | None:
        files = snapshot.files.filter(table=table if table in parquet.tables() else SPANS)
        if table == REQUESTS:
            files = files.filter(pl.col("first") < position.held_from)
        if table in (VALUES, LENGTHS):
            files = files.filter("has_values")
        if files.is_empty() and table != TRACES:
            return None
        ids = step_ids() if table == REQUESTS else None

        def scan(columns: Sequence[str], where: Comparisons) -> Iterator[pa.RecordBatch]:
            chosen = files.filter(where.may_hold(_BOUNDS))
            if (high := where.constants("trace_hi")) and (low := where.constants("trace_lo")):
                batches = trace_index.batches_of(snapshot, high[0], low[0])
                if table == TRACES:
                    yield from _located(batches, high[0], low[0], columns, where)
                    return
                holds = (pl.lit(b).is_between(pl.col("first"), pl.col("last")) for b in batches)
                chosen = chosen.filter(pl.any_horizontal(False, *holds))
            hinted = hints.carried(where.constants(hints.COLUMN, "!=")) if trusts_hints else []
            tested = sorted(where.columns())
            question = Question(table, columns, where.sql, tested, hinted, position.hash_check, ids)
            for rows in self.tables(as_files(chosen), question):
                yield from rows.to_batches()

        return scan, int(files["rows"].sum())


def _located(
    batches: Sequence[int], high: int, low: int, columns: Sequence[str], where: Comparisons
) -> list[pa.RecordBatch]:
    rows = pl.DataFrame({"batch": batches}, {"batch": pl.Int32}).with_columns(
        trace_hi=pl.lit(high, pl.UInt64), trace_lo=pl.lit(low, pl.UInt64)
    )
    with Scratch() as scratch:
        mask = scratch.meeting(found := rows.to_arrow(), where.sql)
    return list(found.filter(mask).select(columns).to_batches())


def as_files(rows: pl.DataFrame) -> list[File]:
    return [File(**row) for row in rows.sort("first").drop("first", "last").rows(named=True)]


def _in_tasks(files: Sequence[File]) -> Iterator[list[File]]:
    some: list[File] = []
    for file in files:
        some.append(file)
        rows, size = sum(each.rows for each in some), sum(each.bytes for each in some)
        if rows >= _ROWS_PER_TASK or size >= _BYTES_PER_TASK or len(some) >= _FILES_PER_TASK:
            yield some
            some = []
    yield from filter(None, [some])
