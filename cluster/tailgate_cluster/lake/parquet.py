"""Reads and writes a lake's files. Delta has no unsigned types, so their bits go in signed ones."""

import io
import threading
from collections import OrderedDict
from collections.abc import Sequence
from functools import cache
from uuid import uuid4

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from tailgate_cluster.lake.entries import INDEX, Entry, File
from tailgate_cluster.lake.objects import Objects
from tailgate_sql.schema import portable

INDEX_ROW_GROUP = 32_768

_INDEX = pa.schema({"key": pa.int64(), "batch": pa.int32()})
_SIGNED = {8: pa.int8(), 16: pa.int16(), 32: pa.int32(), 64: pa.int64()}
_MOST_CACHED_BYTES = 128 * 2**20
_RARELY_ALIKE = ("attributes", "events", "links", "large_values", "scores")

_cached: OrderedDict[str, memoryview] = OrderedDict()
_caching = threading.Lock()


def tables() -> list[str]:
    return [*portable.schemas(), INDEX]


def schema_of(table: str) -> pa.Schema:
    return _INDEX if table == INDEX else portable.schemas()[table]


@cache
def stored_schema(table: str) -> pa.Schema:
    return pa.schema(each.with_type(_signed(each.type)) for each in schema_of(table))


def _signed(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_list(kind):
        return pa.list_(pa.field("element", _signed(kind.value_type)))
    if pa.types.is_struct(kind):
        return pa.struct(each.with_type(_signed(each.type)) for each in kind)
    return _SIGNED[kind.bit_width] if pa.types.is_unsigned_integer(kind) else kind


def _viewed(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    fields = [schema.field(name) for name in rows.column_names]
    columns = (
        pa.chunked_array([chunk.view(each.type) for chunk in column.chunks], each.type)
        for each, column in zip(fields, rows.columns, strict=True)
    )
    return pa.Table.from_arrays(list(columns), schema=pa.schema(fields))


@cache
def _encodings(table: str) -> dict[str, object]:
    """Measured on spans: times shrink when their bytes are regrouped, and ids are left to zstd."""
    pq.write_table(stored_schema(table).empty_table(), empty := io.BytesIO())
    leaves = [(each.path, each.physical_type) for each in pq.ParquetFile(empty).schema]
    times = [path for path, _ in leaves if "_ns" in path or path == "started_at"]
    encoding = dict.fromkeys(times, "BYTE_STREAM_SPLIT")
    unlike = () if table == portable.ROLLUPS else _RARELY_ALIKE
    alike = [
        path
        for path, kind in leaves
        if path not in (*times, *unlike) and (kind != "INT64" or path == "resource_id")
    ]
    return {
        "column_encoding": {"key": "DELTA_BINARY_PACKED"} if table == INDEX else encoding,
        "use_dictionary": alike,
        "write_statistics": ["key"] if table == INDEX else ["batch", "started_at", "minute"],
        "row_group_size": INDEX_ROW_GROUP if table == INDEX else None,
    }


def write(objects: Objects, table: str, rows: pl.DataFrame | pa.Table) -> File | None:
    """None if there are no rows."""
    if not len(rows):
        return None
    if isinstance(rows, pl.DataFrame):
        rows = rows if table == INDEX else portable.conformed(table, rows)
        rows = rows.to_arrow(compat_level=pl.CompatLevel.oldest()).cast(schema_of(table))
    sink = pa.BufferOutputStream()
    pq.write_table(
        _viewed(rows, stored_schema(table)),
        sink,
        compression="zstd",
        compression_level=7,  # against 3, it saves 4% of the bytes for 4% of ingest's CPU
        max_rows_per_page=2**20,
        store_schema=False,
        **_encodings(table),
    )
    data, earliest, latest = memoryview(sink.getvalue()).cast("B"), None, None
    if "started_at" in rows.column_names:
        started = rows["started_at"].cast(pa.int64()).to_numpy()
        earliest, latest = int(started.min()), int(started.max())
    has_values = table == portable.SPANS and rows["value_id"].null_count < len(rows)
    file = File(table, new_name(), len(data), len(rows), rows.nbytes, earliest, latest, has_values)
    objects.put(file.path, data)
    _remember(file.path, data)
    return file


def new_name() -> str:
    return f"{uuid4().hex}.parquet"


def read(objects: Objects, file: File, columns: Sequence[str] | None = None) -> pa.Table:
    with _caching:
        data = _cached.get(file.path)
    _remember(file.path, data := data or objects.get(file.path))
    rows = pq.ParquetFile(pa.BufferReader(data)).read(columns, use_threads=False)
    return _viewed(rows.select(columns) if columns else rows, schema_of(file.table))


def rows_of(
    objects: Objects, entries: Sequence[Entry], table: str, columns: Sequence[str] | None = None
) -> pa.Table:
    files = filter(None, (each.file(table) for each in entries))
    empty = schema_of(table).empty_table()
    parts = [read(objects, file, columns) for file in files]
    return pa.concat_tables(parts or [empty.select(columns) if columns else empty])


def frame_of(
    objects: Objects, entries: Sequence[Entry], table: str, columns: Sequence[str] | None = None
) -> pl.DataFrame:
    return pl.DataFrame(rows_of(objects, entries, table, columns))


def _remember(path: str, data: memoryview) -> None:
    """A file never changes, and the newest are soon read again for late spans."""
    with _caching:
        _cached[path] = data
        _cached.move_to_end(path)
        excess = sum(map(len, _cached.values())) - _MOST_CACHED_BYTES
        while excess > 0 or len(_cached) > 1000:
            excess -= len(_cached.popitem(last=False)[1])
