"""Lists of serialised OTLP attributes as JSON objects."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tailgate_collector.decode import arrow_text, values, wire
from tailgate_collector.decode.arrow_text import TEXT
from tailgate_collector.decode.errors import DecodeError
from tailgate_collector.decode.limits import (
    CUT_MARK,
    MAX_ATTRIBUTE_BYTES,
    MAX_NAME_BYTES,
    MAX_NESTED_BYTES,
    MAX_NESTING,
    TOO_DEEP_MARK,
    UNREADABLE_MARK,
)


def json_objects(lists: pa.ListArray) -> pa.Array:
    """One JSON object for each list. An attribute that recurs is decoded once."""
    bounds = lists.offsets.to_numpy()
    bounds = bounds - bounds[0]
    entries = lists.flatten().dictionary_encode()
    if not len(entries):
        return pa.repeat(arrow_text.literal("{}"), len(lists))
    distinct = wire.columns("KeyValue", entries.dictionary)
    keys = arrow_text.text(distinct["key"], MAX_NAME_BYTES).dictionary_encode()
    labels = arrow_text.concat(arrow_text.quoted(keys.dictionary), ":").take(keys.indices)
    members = arrow_text.concat(labels, _json_values(distinct["value"]))

    chosen = entries.indices.to_numpy()
    outranked = _outranked(keys.indices.to_numpy()[chosen], bounds)
    if len(outranked):
        chosen = np.delete(chosen, outranked)
        bounds = bounds - np.searchsorted(outranked, bounds)
    return arrow_text.enclosed("{", members.take(chosen), bounds, "}")


def _outranked(keys: NDArray[Any], bounds: NDArray[Any]) -> NDArray[Any]:
    """The positions, ascending, of entries whose key comes again later in the same list."""
    slots = np.repeat(np.arange(len(bounds) - 1) * (int(keys.max()) + 1), np.diff(bounds)) + keys
    ordered = np.sort(slots)
    repeated = ordered[1:] == ordered[:-1]
    if not repeated.any():
        return np.empty(0, np.int64)
    return np.sort(np.argsort(slots, kind="stable")[:-1][repeated])


def _json_values(any_values: pa.StructArray) -> pa.Array:
    kinds = zip(any_values.type.names, any_values.flatten(), strict=True)
    encoded = [_ENCODERS[kind](column) for kind, column in kinds if column.null_count < len(column)]
    return pc.coalesce(*encoded, arrow_text.literal("null"))


def _rare_values(kind: str, serialised: pa.Array) -> pa.Array:
    return arrow_text.map_distinct(serialised, lambda raw: values.to_json(_value(kind, raw, 0)))


def _value(kind: str, raw: Any, depth: int) -> Any:
    if kind == "string":
        return values.from_utf8(raw, MAX_ATTRIBUTE_BYTES)
    if kind == "double":
        return values.double(raw)
    if kind == "bytes":
        return values.from_bytes(raw)
    if kind in ("int", "bool"):
        return raw
    if depth >= MAX_NESTING:
        return TOO_DEEP_MARK
    if len(raw) > MAX_NESTED_BYTES:
        return CUT_MARK
    try:
        items = wire.message(kind.title(), raw).values
    except DecodeError:
        return UNREADABLE_MARK
    if kind == "array":
        shown = items[: MAX_ATTRIBUTE_BYTES // 2 + 1]  # the rest would be cut from its JSON
        return values.bounded([_inner_value(item, depth) for item in shown])
    members: values.Attributes = {}
    for item in items:
        values.put(members, item.key.decode(errors="replace"), _inner_value(item.value, depth))
    return values.bounded(members)


def _inner_value(any_value: Any, depth: int) -> Any:
    kind = any_value.WhichOneof("kind")
    return _value(kind, getattr(any_value, kind), depth + 1) if kind else None


_ENCODERS: dict[str, Callable[[pa.Array], pa.Array]] = {
    "string": lambda column: arrow_text.quoted(arrow_text.text(column, MAX_ATTRIBUTE_BYTES)),
    "bool": lambda column: column.cast(TEXT),
    "int": lambda column: column.cast(TEXT),
    "double": arrow_text.doubles,
    "array": partial(_rare_values, "array"),
    "map": partial(_rare_values, "map"),
    "bytes": partial(_rare_values, "bytes"),
}
