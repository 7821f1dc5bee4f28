"""From a trace to its batch, without reading other traces.

A file is sorted by a hash of the id. A row with a negative batch cancels the one with that batch.
"""

import tempfile
import threading
from collections.abc import Sequence

import numpy as np
import numpy.typing as npt
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from tailgate_cluster.lake import parquet
from tailgate_cluster.lake.catalog import Snapshot
from tailgate_cluster.lake.entries import INDEX, Entry, Kind
from tailgate_cluster.lake.objects import Objects

KEY_BITS = 63

_LARGEST_IN_MEMORY = 200_000  # rows; a larger file is mapped from the local disk

_Keys = npt.NDArray[np.int64]
_copies: dict[str, tuple[_Keys, _Keys]] = {}
_copying = threading.Lock()


def keys_of(traces: pl.DataFrame) -> _Keys:
    """They are on disk, so they follow from no library's hash."""
    high, low = traces["trace_hi"].to_numpy(), traces["trace_lo"].to_numpy()
    return (_mixed(high ^ _mixed(low)) >> np.uint64(64 - KEY_BITS)).astype(np.int64)


def _mixed(bits: npt.NDArray[np.uint64]) -> npt.NDArray[np.uint64]:
    """SplitMix64's last step."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return bits ^ (bits >> np.uint64(31))


def rows_for(traces: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame({"key": keys_of(traces), "batch": traces["batch"].cast(pl.Int32)})


def netted(rows: pl.DataFrame) -> pl.DataFrame:
    batch = pl.col("batch")
    sums = rows.group_by("key", batch.abs()).agg(sign=batch.sign().sum().sign())
    return sums.filter(pl.col("sign") != 0).select("key", (batch * pl.col("sign")).cast(pl.Int32))


def write(objects: Objects, rows: pl.DataFrame, arrived: float, level: int = 0) -> list[Entry]:
    if not (file := parquet.write(objects, INDEX, rows := rows.sort("key", "batch"))):
        return []
    batches, keys = rows["batch"].abs().to_numpy(), rows["key"]
    first, last = int(batches.min()), int(batches.max())
    return [Entry(Kind.INDEX, (file,), first, last, keys[0], keys[-1], arrived, level=level)]


def _covering(snapshot: Snapshot, low: int, high: int) -> list[Entry]:
    return snapshot.entries(Kind.INDEX, pl.col("low") <= high, pl.col("high") >= low)


def locate(snapshot: Snapshot, traces: pl.DataFrame) -> pl.DataFrame:
    """The `batch` of each of these traces that has one. It keeps copies of the files it needs."""
    traces = traces.with_columns(key=keys_of(traces))
    keys = np.unique(traces["key"].to_numpy())
    found = [pl.DataFrame(parquet.schema_of(INDEX).empty_table())]
    for entry in _covering(snapshot, int(keys[0]), int(keys[-1])) if len(keys) else ():
        stored, batches = _copy_of(snapshot, entry)
        near = keys[keys.searchsorted(entry.low) : keys.searchsorted(entry.high, "right")]
        first = stored.searchsorted(near)
        hits = np.flatnonzero(stored[first] == near)
        first, counts = first[hits], stored.searchsorted(near[hits], "right") - first[hits]
        rows = np.arange(counts.sum()) + np.repeat(first - counts.cumsum() + counts, counts)
        found.append(pl.DataFrame({"key": stored[rows], "batch": batches[rows]}))
    return traces.join(_present(pl.concat(found)), "key").drop("key")


def _present(rows: pl.DataFrame) -> pl.DataFrame:
    return netted(rows).filter(pl.col("batch") > 0)


def _copy_of(snapshot: Snapshot, entry: Entry) -> tuple[_Keys, _Keys]:
    with _copying:
        if entry.name not in _copies:
            for name in _copies.keys() - set(snapshot.rows(Kind.INDEX)["name"]):
                del _copies[name]
            rows = parquet.read(snapshot.objects, entry.files[0])
            _copies[entry.name] = _kept(rows["key"].to_numpy()), _kept(rows["batch"].to_numpy())
        return _copies[entry.name]


def _kept(values: _Keys) -> _Keys:
    if len(values) <= _LARGEST_IN_MEMORY:
        return values
    with tempfile.TemporaryFile() as file:
        values.tofile(file)
        file.flush()
        return np.memmap(file, values.dtype, "r")


def batches_of(snapshot: Snapshot, high: int, low: int) -> Sequence[int]:
    """Of one trace. It fetches a small part of each file that may know it."""
    ids = pl.DataFrame({"trace_hi": [high], "trace_lo": [low]}, schema_overrides=_IDS)
    key, found = int(keys_of(ids)[0]), [parquet.schema_of(INDEX).empty_table()]
    for entry in _covering(snapshot, key, key):
        (file,) = entry.files
        if file.rows <= parquet.INDEX_ROW_GROUP:
            found.append(parquet.read(snapshot.objects, file))
            continue
        with snapshot.objects.errors("read"):
            stored = pq.ParquetFile(snapshot.objects.open(file.path, file.bytes))
            for number in range(stored.num_row_groups):
                known = stored.metadata.row_group(number).column(0).statistics
                if known.min <= key <= known.max:
                    found.append(stored.read_row_group(number, use_threads=False))
    return _present(pl.DataFrame(pa.concat_tables(found)).filter(key=key))["batch"].to_list()


_IDS = dict.fromkeys(("trace_hi", "trace_lo"), pl.UInt64)
