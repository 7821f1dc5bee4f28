"""One request's spans on their way from a receiver, through the journal, to the store."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

import polars as pl

from tailgate_collector.decode import otlp_json, otlp_protobuf
from tailgate_collector.decode.errors import DecodeError
from tailgate_collector.pipeline.dropping import without_attributes
from tailgate_collector.span_table import SCHEMA, Decoded

_BYTES_AT_ONCE = 3 * 2**20


class Encoding(IntEnum):
    """Of a journal record. The numbers are on disk."""

    OTLP_PROTOBUF = 1
    SPAN_TABLE = 2  # as an Arrow stream


@dataclass(frozen=True)
class Delivery:
    content: otlp_protobuf.Parsed | pl.DataFrame | None  # None once only its record is kept
    accepted: int
    refused: Counter[str]
    encoding: Encoding
    record: bytes


def from_protobuf(body: bytes) -> Delivery:
    parsed = otlp_protobuf.parse(body)
    return Delivery(parsed, parsed.accepted, parsed.refused, Encoding.OTLP_PROTOBUF, body)


def from_json(body: bytes) -> Delivery:
    return from_table(otlp_json.decode(body))


def from_table(decoded: Decoded) -> Delivery:
    spans = decoded.spans
    record = spans.write_ipc_stream(None).getvalue()
    return Delivery(spans, len(spans), decoded.refused, Encoding.SPAN_TABLE, record)


def from_record(encoding: int, record: bytes) -> Delivery:
    if encoding == Encoding.OTLP_PROTOBUF:
        return from_protobuf(record)
    if encoding != Encoding.SPAN_TABLE:
        raise DecodeError("the journal's record is damaged")
    spans = pl.read_ipc_stream(record)
    return Delivery(spans, len(spans), Counter(), Encoding.SPAN_TABLE, record)


def without_dropped(delivery: Delivery, globs: Sequence[str]) -> Delivery:
    """Without the attributes that `globs` name, in its journal record too."""
    if not globs or not delivery.accepted:
        return delivery
    return from_table(Decoded(without_attributes(spans_of([delivery]), globs), delivery.refused))


def spans_of(deliveries: Sequence[Delivery]) -> pl.DataFrame:
    contents = [
        from_record(each.encoding, each.record).content if each.content is None else each.content
        for each in deliveries
    ]
    tables = [content for content in contents if isinstance(content, pl.DataFrame)]
    if parsed := [content for content in contents if isinstance(content, otlp_protobuf.Parsed)]:
        tables.append(otlp_protobuf.to_spans(parsed))
    return pl.concat(tables) if tables else SCHEMA.to_frame()


def tables_of(deliveries: list[Delivery]) -> Iterator[pl.DataFrame]:
    """A few megabytes at a time, as decoding takes many times that. Only their records are kept."""
    first, size = 0, 0
    for end, delivery in enumerate(deliveries, 1):
        if (size := size + len(delivery.record)) >= _BYTES_AT_ONCE or end == len(deliveries):
            spans = spans_of(deliveries[first:end])
            deliveries[first:end] = (replace(each, content=None) for each in deliveries[first:end])
            first, size = end, 0
            yield spans
