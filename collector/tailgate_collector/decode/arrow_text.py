"""Building text and JSON a column at a time, to the same bytes as `values` gives one by one."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import orjson
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tailgate_collector.decode import values

TEXT = pa.large_string()


def offsets(array: pa.Array) -> NDArray[np.int32]:
    """Where each item of a binary array starts, and where the last one ends."""
    return np.frombuffer(array.buffers()[1], np.int32, len(array) + 1, array.offset * 4)


def text(raw: pa.Array, limit: int) -> pa.Array:
    """Bytes as valid text within `limit`. Nulls stay null."""
    if not len(raw) or np.diff(offsets(raw)).max() <= limit:
        try:
            return raw.cast(TEXT)
        except pa.ArrowInvalid:
            pass
    return map_distinct(raw, lambda value: values.from_utf8(value, limit))


def map_distinct(raw: pa.Array, convert: Callable[[Any], str]) -> pa.Array:
    """Calls Python once for each distinct value. Nulls stay null."""
    encoded = raw.dictionary_encode()
    converted = pa.array([convert(value) for value in encoded.dictionary.to_pylist()], TEXT)
    return converted.take(encoded.indices)


def quoted(strings: pa.Array) -> pa.Array:
    """Text as JSON strings. Nulls stay null."""
    data = np.frombuffer(strings.buffers()[2] or b"", np.uint8)
    if not ((data < 0x20) | (data == ord('"')) | (data == ord("\\"))).any():
        return concat('"', strings, '"')
    # Polars encodes only structs, so take the string back out of {"s":...}.
    objects = pl.DataFrame({"s": strings}).to_struct().struct.json_encode()
    encoded = objects.str.strip_prefix('{"s":').str.strip_suffix("}").to_arrow().cast(TEXT)
    return pc.if_else(strings.is_valid(), encoded, None)


def doubles(numbers: pa.Array) -> pa.Array:
    """Doubles as JSON. Nulls stay null."""
    present = numbers.drop_null().to_numpy()
    listed = orjson.dumps(present, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1]
    encoded = pc.split_pattern(pa.array([listed], TEXT), ",").flatten()
    if not (finite := np.isfinite(present)).all():
        names = np.where(present > 0, '"Infinity"', np.where(present < 0, '"-Infinity"', '"NaN"'))
        encoded = pc.if_else(finite, encoded, pa.array(names, TEXT))
    return pc.replace_with_mask(pa.nulls(len(numbers), TEXT), numbers.is_valid(), encoded)


def concat(*parts: pa.Array | str) -> pa.Array:
    columns = [literal(part) if isinstance(part, str) else part for part in parts]
    return pc.binary_join_element_wise(*columns, literal(""))


def enclosed(opener: str, items: pa.Array, bounds: NDArray[Any], closer: str) -> pa.Array:
    """A JSON array or object from each run of items between two neighbouring bounds."""
    runs = pa.LargeListArray.from_arrays(bounds.astype(np.int64), items)
    return concat(opener, pc.binary_join(runs, literal(",")), closer)


@cache
def literal(value: str) -> pa.Scalar:
    return pa.scalar(value, TEXT)
