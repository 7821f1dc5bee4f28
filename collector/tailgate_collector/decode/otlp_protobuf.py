"""OTLP protobuf to the span table, without a Python loop over spans.

`parse` does only what the reply to a request needs. `to_spans` does the rest for many requests at
once, so that its fixed costs are shared.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tailgate_collector.decode import arrow_text, validity, wire
from tailgate_collector.decode.arrow_text import TEXT, concat
from tailgate_collector.decode.errors import TooLarge
from tailgate_collector.decode.follows import mark_follows
from tailgate_collector.decode.limits import MAX_ATTRIBUTE_BYTES, MAX_BODY_BYTES, MAX_NAME_BYTES
from tailgate_collector.decode.protobuf_attributes import json_objects
from tailgate_collector.span_table import SCHEMA, Kind, Status

_SMALL_BYTES = 16 * 1024  # below this, the fixed cost of going to Arrow outweighs a loop
_SMALL_PER_JOIN = 100  # too few to pass the limits of one request together


@dataclass(frozen=True, slots=True)
class _Columns:
    resources: pa.StructArray
    valid: validity.Mask  # one flag for each span
    refused: Counter[str]


@dataclass(frozen=True, slots=True)
class Parsed:
    """One request, checked but not yet flattened."""

    accepted: int
    refused: Counter[str]
    size: int  # of the body, in bytes
    content: _Columns | bytes  # a small body waits, to go to Arrow with its neighbours


def parse(body: bytes) -> Parsed:
    """Checks an `ExportTraceServiceRequest`. Raises `DecodeError` if it is not one."""
    if len(body) > MAX_BODY_BYTES:
        raise TooLarge
    if len(body) < _SMALL_BYTES:
        request = wire.message("Request", body)
        # What protobuf would skip is dropped now, as ptars refuses some of it.
        request.DiscardUnknownFields()
        spans = [span for block in request.resources for one in block.scopes for span in one.spans]
        if all(map(validity.plainly_valid, spans)):
            return Parsed(len(spans), Counter(), len(body), request.SerializeToString())
    columns = _to_columns(body)
    return Parsed(len(columns.valid) - columns.refused.total(), columns.refused, len(body), columns)


def to_spans(batches: Sequence[Parsed]) -> pl.DataFrame:
    """The accepted spans of these requests, in order.

    Together they must stay far below the 2 GiB of Arrow's 32-bit offsets, as the queue's do.
    """
    columns = list(_all_columns([batch for batch in batches if batch.accepted]))
    return mark_follows(_flatten(columns)) if columns else SCHEMA.to_frame()


def _to_columns(body: bytes) -> _Columns:
    resources = wire.request(body).column(0).values
    spans = resources.field("scopes").values.field("spans").values
    if not len(spans):
        return _Columns(resources, np.empty(0, np.bool_), Counter())
    parent_sizes = np.diff(arrow_text.offsets(spans.field("parent_id")))
    trace_ids = _ids(spans.field("trace_id"), 16)
    valid, refused = validity.tally(
        {
            validity.BAD_TRACE_ID: (trace_ids[0::2] | trace_ids[1::2]) == 0,
            validity.BAD_SPAN_ID: _ids(spans.field("span_id"), 8) == 0,
            validity.BAD_PARENT_ID: (parent_sizes != 0) & (parent_sizes != 8),
            **validity.time_faults(
                spans.field("start_ns").to_numpy(), spans.field("end_ns").to_numpy()
            ),
        }
    )
    return _Columns(resources, valid, refused)


def _all_columns(batches: list[Parsed]) -> Iterator[_Columns]:
    contents: list[Any] = [batch.content for batch in batches]
    for ready, run in groupby(contents, lambda content: isinstance(content, _Columns)):
        if ready:
            yield from run
        else:  # requests laid end to end are themselves a request
            bodies = list(run)
            for at in range(0, len(bodies), _SMALL_PER_JOIN):
                yield _to_columns(b"".join(bodies[at : at + _SMALL_PER_JOIN]))


def _flatten(batches: list[_Columns]) -> pl.DataFrame:
    resources = pa.concat_arrays([batch.resources for batch in batches])
    scopes = resources.field("scopes").values
    spans = scopes.field("spans").values
    scope_of = pc.list_parent_indices(scopes.field("spans")).to_numpy()
    if any(batch.refused for batch in batches):
        valid = np.concatenate([batch.valid for batch in batches])
        spans, scope_of = spans.filter(valid), scope_of[valid]
    resource_of = pc.list_parent_indices(resources.field("scopes")).to_numpy()[scope_of]

    columns = {
        **_own_columns(spans),
        "resource": _shared(resources.field("resource"), resource_of, _resource_json),
        "scope": _shared(scopes.field("scope"), scope_of, _scope_names),
    }
    return pl.DataFrame(
        [pl.Series(name, columns[name]).cast(dtype) for name, dtype in SCHEMA.items()]
    )


def _own_columns(spans: pa.StructArray) -> dict[str, Any]:
    trace_ids = _ids(spans.field("trace_id"), 16)
    status_message, status = spans.field("status").flatten()
    dropped_events = spans.field("dropped_events").to_numpy()
    return {
        "trace_hi": trace_ids[0::2].astype(np.uint64),
        "trace_lo": trace_ids[1::2].astype(np.uint64),
        "span_id": _ids(spans.field("span_id"), 8).astype(np.uint64),
        "parent_id": _ids(spans.field("parent_id"), 8).astype(np.uint64),
        "follows": np.zeros(len(spans), np.bool_),
        "name": arrow_text.text(spans.field("name"), MAX_NAME_BYTES),
        "kind": _enum(spans.field("kind"), max(Kind)),
        "start_ns": spans.field("start_ns").view(pa.int64()),
        "end_ns": spans.field("end_ns").view(pa.int64()),
        "status": _enum(status.fill_null(0), max(Status)),
        "attributes": json_objects(spans.field("attributes")),
        "status_message": _optional_text(status_message, MAX_ATTRIBUTE_BYTES),
        "trace_state": _optional_text(spans.field("trace_state"), MAX_NAME_BYTES),
        "events": _json_arrays(spans.field("events"), _event_json),
        "dropped_events": pa.array(dropped_events, mask=dropped_events == 0),
        "links": _json_arrays(spans.field("links"), _link_json),
        "release_label": _no_text(len(spans)),
    }


def _ids(raw: pa.Array, size: int) -> NDArray[np.uint64]:
    """Ids as big-endian words, `size // 8` to an id. An id of another size is zero."""
    bounds = arrow_text.offsets(raw)
    data = np.frombuffer(raw.buffers()[2], np.uint8)[bounds[0] : bounds[-1]]
    sizes = bounds[1:] - bounds[:-1]
    right = sizes == size
    count = np.count_nonzero(right)
    if count * size != len(data):
        data = data[np.repeat(right, sizes)]
    if count == len(raw):
        return data.view(">u8")
    words = np.zeros(len(raw) * size // 8, ">u8")
    words[np.repeat(right, size // 8)] = data.view(">u8")
    return words


def _enum(codes: pa.Array, highest: int) -> NDArray[np.uint8]:
    numbers = codes.to_numpy()
    return np.where((numbers >= 0) & (numbers <= highest), numbers, 0).astype(np.uint8)


def _no_text(length: int) -> pl.Series:
    return pl.Series(pa.nulls(length, TEXT))


def _optional_text(raw: pa.Array, limit: int) -> pl.Series:
    bounds = arrow_text.offsets(raw)
    if bounds[0] == bounds[-1]:
        return _no_text(len(raw))
    strings = arrow_text.text(raw, limit)
    return pl.Series(pc.if_else(np.diff(bounds) > 0, strings, None))


def _shared(
    serialised: pa.Array, owners: NDArray[Any], decode: Callable[[pa.Array], Any]
) -> pl.Series:
    """Decodes each distinct resource or scope once. Its spans point at the one string."""
    encoded = serialised.dictionary_encode()
    return pl.Series(decode(encoded.dictionary)).gather(encoded.indices.to_numpy()[owners])


def _resource_json(serialised: pa.Array) -> pa.Array:
    return json_objects(wire.columns("Resource", serialised)["attributes"])


def _scope_names(serialised: pa.Array) -> pl.Series:
    return _optional_text(wire.columns("Scope", serialised)["name"], MAX_NAME_BYTES)


def _json_arrays(lists: pa.ListArray, encode: Callable[[pa.Array], pa.Array]) -> pl.Series:
    """A JSON array for each list of serialised events or links, and null for an empty list."""
    items = lists.flatten()
    if not len(items):
        return _no_text(len(lists))
    bounds = lists.offsets.to_numpy()
    filled = np.diff(bounds) > 0
    arrays = arrow_text.enclosed("[", encode(items), np.unique(bounds) - bounds[0], "]")
    return pl.Series(arrays).gather(pl.Series(pa.array(np.cumsum(filled) - 1, mask=~filled)))


def _event_json(serialised: pa.Array) -> pa.Array:
    events = wire.columns("Event", serialised)
    names = arrow_text.quoted(arrow_text.text(events["name"], MAX_NAME_BYTES))
    times = pa.array(np.maximum(events["time_ns"].to_numpy().view(np.int64), 0)).cast(TEXT)
    attributes = json_objects(events["attributes"])
    return concat('{"name":', names, ',"time_ns":', times, ',"attributes":', attributes, "}")


def _link_json(serialised: pa.Array) -> pa.Array:
    links = wire.columns("Link", serialised)
    trace_ids, span_ids = _hex(links["trace_id"], 16), _hex(links["span_id"], 8)
    attributes = json_objects(links["attributes"])
    return concat(
        '{"trace_id":"', trace_ids, '","span_id":"', span_ids, '","attributes":', attributes, "}"
    )


def _hex(raw: pa.Array, size: int) -> pa.Array:
    digits = pa.py_buffer(_ids(raw, size).tobytes().hex().encode())
    return pa.Array.from_buffers(pa.binary(2 * size), len(raw), [None, digits]).cast(TEXT)
