"""Parquet. What `parquet_writer` wrote is read by the column, and any other as a table's rows."""

import tempfile
from collections.abc import Iterator

import orjson
import polars as pl
import pyarrow as pa

from tailgate_collector.decode import validity
from tailgate_collector.files import table_file
from tailgate_collector.files.chunks import CHUNK_BYTES, CHUNK_SPANS, UnknownFormat
from tailgate_collector.files.formats.plain_columns import is_header
from tailgate_collector.files.origin import Origin
from tailgate_collector.files.parquet_limits import within_limits
from tailgate_collector.files.source import Damaged, Source
from tailgate_collector.span_table import KINDS, SCHEMA, STATUSES, Decoded

MAGIC = b"PAR1"

_BATCH_ROWS = 1000  # another tool's rows may hold whole prompts
_REQUIRED = ("trace_id", "span_id", "parent_span_id", "name", "start_ns", "end_ns")
_COLUMNS = dict.fromkeys(("trace_id", "span_id", "parent_span_id", "kind", "status"), pl.String) | {
    name: dtype for name, dtype in list(SCHEMA.items())[4:] if name not in ("kind", "status")
}
_JSON = {"attributes": dict, "resource": dict, "events": list, "links": list}


def read(source: Source, origin: Origin) -> Iterator[Decoded]:
    from pyarrow import parquet  # slow to import, and most files are no Parquet

    try:
        # Parquet is read from its end, and a source cannot seek.
        with tempfile.TemporaryFile() as copy:
            while block := source.read(CHUNK_BYTES // 8):
                copy.write(block)
            file = parquet.ParquetFile(copy, page_checksum_verification=True, pre_buffer=False)
            names = file.schema_arrow.names
            if set(names) >= set(_REQUIRED):
                present = [name for name in _COLUMNS if name in names]
                for batch in file.iter_batches(CHUNK_SPANS, columns=present):
                    yield _decode(pl.DataFrame(batch))
            elif is_header(names):
                yield from table_file.read(names, _records(file.iter_batches(_BATCH_ROWS)), origin)
            else:
                raise UnknownFormat(
                    "Parquet, but it has no trace_id or no times; name its columns trace_id, name, "
                    "start_time and end_time"
                )
    except (pa.ArrowException, OSError, pl.exceptions.PolarsError) as error:
        cause = str(error).splitlines()[0].rstrip(".")
        raise Damaged(f"the Parquet is cut short or damaged ({cause})") from None


def _records(batches: Iterator[pa.RecordBatch]) -> Iterator[table_file.Record]:
    """With the types that JSON has, so times and the like become text."""
    rows = (row for batch in batches for row in pl.DataFrame(batch).iter_rows(named=True))
    for number, row in enumerate(rows, start=1):
        yield f"row {number:,}", orjson.loads(orjson.dumps(row, default=str))


def _decode(rows: pl.DataFrame) -> Decoded:
    rows = rows.with_columns(
        (pl.col(name) if name in rows.columns else pl.lit(None)).cast(dtype).alias(name)
        for name, dtype in _COLUMNS.items()
    )
    parent = pl.col("parent_span_id")
    spans = rows.with_columns(
        pl.col("attributes", "resource").fill_null("{}"),
        pl.col("start_ns", "end_ns").fill_null(0),
        pl.col("name").fill_null(""),
        pl.col("follows").fill_null(False),
        pl.col("kind").replace_strict(KINDS, default=0),
        pl.col("status").replace_strict(STATUSES, default=0),
        trace_hi=_word("trace_id", 32, 0),
        trace_lo=_word("trace_id", 32, 16),
        span_id=_word("span_id", 16, 0),
        parent_id=pl.when(parent.fill_null("") != "")
        .then(_word("parent_span_id", 16, 0))
        .otherwise(0),
    )
    checks = {
        validity.BAD_TRACE_ID: (pl.col("trace_hi") | pl.col("trace_lo")).fill_null(0) == 0,
        validity.BAD_SPAN_ID: pl.col("span_id").fill_null(0) == 0,
        validity.BAD_PARENT_ID: pl.col("parent_id").is_null(),
        validity.WRONG_TYPE: pl.any_horizontal(_is_bad_json(spans[name]) for name in _JSON),
    }
    faults = {
        reason: flags.to_numpy() for reason, flags in spans.select(**checks).to_dict().items()
    }
    times = (spans[name].to_numpy().view("uint64") for name in ("start_ns", "end_ns"))
    faults |= validity.time_faults(*times)
    # Unlike in OTLP, a time of 0 is a time.
    faults[validity.NO_START] = rows["start_ns"].is_null().to_numpy()
    faults[validity.NO_END] = rows["end_ns"].is_null().to_numpy()
    valid, refused = validity.tally(faults)
    return Decoded(within_limits(spans.filter(valid).select(SCHEMA.names()).cast(SCHEMA)), refused)


def _word(column: str, digits: int, offset: int) -> pl.Expr:
    is_hex = pl.col(column).str.contains(f"^[0-9a-fA-F]{{{digits}}}$")
    word = pl.col(column).str.slice(offset, 16)
    return pl.when(is_hex).then(word.str.to_integer(base=16, dtype=pl.UInt64, strict=False))


def _is_bad_json(column: pl.Series) -> pl.Expr:
    kind = _JSON[column.name]
    bad = [text for text in column.drop_nulls().unique() if not _is_json(text, kind)]
    return pl.col(column.name).is_in(bad).fill_null(False)


def _is_json(text: str, kind: type) -> bool:
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError:
        return False
    if isinstance(value, list):
        return kind is list and all(isinstance(item, dict) for item in value)
    return isinstance(value, kind)
