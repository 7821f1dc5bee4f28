"""OTLP protobuf files: one bare request, or frames as the Collector's file exporter writes them."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from google.protobuf.internal.decoder import _DecodeVarint
from google.protobuf.internal.encoder import _VarintBytes
from google.protobuf.message import DecodeError as ProtobufError

from tailgate_collector.decode.errors import DecodeError
from tailgate_collector.decode.limits import MAX_BODY_BYTES
from tailgate_collector.decode.otlp_protobuf import Parsed, parse, to_spans
from tailgate_collector.files.chunks import CHUNK_BYTES, CHUNK_SPANS
from tailgate_collector.files.source import Damaged, Source
from tailgate_collector.span_table import Decoded

_RESOURCE_SPANS = 0x0A  # the tag of a request's only field
# Within a resource block, and within a scope block, field 1 describes and field 2 repeats.
_HEADER, _CHILD = 0x0A, 0x12
_LONGEST_HEAD = 20  # a tag and a length
_PIECE_BYTES = 8 * 1024 * 1024
_NOT_TEXT = re.compile(rb"[\x00-\x08\x0b-\x1a\x1c\x1d]|\x1b(?!\[)")  # but for a log's colours


def matches(head: bytes) -> bool:
    """A request's first byte is a newline, so text that starts with one must be told apart."""
    return head[:1] == b"\n" and head[1:2] != b"\0" and bool(_NOT_TEXT.search(head))


def read(sources: Iterable[Source]) -> Iterator[Decoded]:
    """Each source is one request. Reads on past a damaged one, and raises at the end."""
    faults: list[str] = []
    batches: list[Parsed] = []
    spans = size = 0
    for batch in _batches(sources, faults):
        batches.append(batch)
        spans, size = spans + batch.accepted, size + batch.size
        # An Arrow batch of a few spans takes more memory than they do, so count those too.
        if spans >= CHUNK_SPANS or size >= CHUNK_BYTES or len(batches) >= 2000:
            yield _decoded(batches)
            batches, spans, size = [], 0, 0
    yield _decoded(batches)
    if faults:
        raise Damaged(faults[0])


def _decoded(batches: list[Parsed]) -> Decoded:
    return Decoded(to_spans(batches), sum((batch.refused for batch in batches), Counter()))


def _batches(sources: Iterable[Source], faults: list[str]) -> Iterator[Parsed]:
    try:
        for source in sources:
            try:
                yield from _request(source)
            except Damaged as damage:
                faults[:] = faults or [str(damage)]
    except Damaged as damage:
        faults.append(str(damage))


def _request(source: Source) -> Iterator[Parsed]:
    """Most requests parse in one go. A large or damaged one is taken apart."""
    body = source.peek(_PIECE_BYTES)
    if len(body) < _PIECE_BYTES:
        try:
            yield parse(body)
        except DecodeError:
            pass
        else:
            return
    damaged_at: list[int] = []
    for position, blocks in _runs(_resource_blocks(source)):
        yield from _parse_what_is_whole(blocks, position, damaged_at)
    if damaged_at:
        raise Damaged(f"the protobuf is damaged in the block near byte {damaged_at[0]:,}")


def _parse_what_is_whole(blocks: list[bytes], start: int, damaged: list[int]) -> Iterator[Parsed]:
    try:
        yield parse(b"".join(blocks))
    except DecodeError:
        if len(blocks) == 1:
            damaged.append(start)
            return
        half = len(blocks) // 2
        yield from _parse_what_is_whole(blocks[:half], start, damaged)
        start += sum(map(len, blocks[:half]))
        yield from _parse_what_is_whole(blocks[half:], start, damaged)


def _runs(fields: Iterator[tuple[int, bytes]]) -> Iterator[tuple[int, list[bytes]]]:
    """Gathers fields into runs of a few megabytes, each with the position of its first."""
    run: list[bytes] = []
    start = size = 0
    try:
        for position, field in fields:
            start = start if run else position
            run.append(field)
            size += len(field)
            if size >= _PIECE_BYTES // 2:
                yield start, run
                run, size = [], 0
    except Damaged:
        yield start, run
        raise
    yield start, run


def _resource_blocks(source: Source) -> Iterator[tuple[int, bytes]]:
    while source.peek(1):
        position = source.position
        tag, size = _field_head(source)
        if tag != _RESOURCE_SPANS:
            raise Damaged(f"the protobuf is damaged at byte {position:,}")
        yield from _block(source, tag, size, levels=2)


def _block(source: Source, tag: int, size: int, levels: int) -> Iterator[tuple[int, bytes]]:
    """A field, whole if it can be. Otherwise copies of it that each hold some of its children."""
    position = source.position
    if not levels or (size <= _PIECE_BYTES and len(source.peek(size)) == size):
        yield position, _field(tag, _payload(source, size))
        return
    header = bytearray()
    for start, run in _runs(_children(source, position + size, levels - 1, header)):
        yield start, _field(tag, bytes(header) + b"".join(run))


def _children(
    source: Source, end: int, levels: int, header: bytearray
) -> Iterator[tuple[int, bytes]]:
    """Fills `header` on the way. Protobuf writers put it before the children."""
    while source.position < end:
        tag, size = _field_head(source)
        if source.position + size > end:
            raise Damaged(f"the protobuf is damaged at byte {source.position:,}")
        if tag == _CHILD:
            yield from _block(source, tag, size, levels)
        elif tag == _HEADER:
            header[:] = _field(tag, _payload(source, size))
        else:
            _payload(source, size)


def _field_head(source: Source) -> tuple[int, int]:
    head = source.peek(_LONGEST_HEAD)
    damaged = f"the protobuf is damaged at byte {source.position:,}"
    try:
        tag, end = _DecodeVarint(head, 0)
        size, end = _DecodeVarint(head, end)
    except IndexError:
        raise Damaged(f"the protobuf is cut short at byte {source.position:,}") from None
    except ProtobufError:
        raise Damaged(damaged) from None
    if tag & 7 != 2:  # every field at these levels has a length
        raise Damaged(damaged)
    source.read(end)
    return tag, size


def _payload(source: Source, size: int) -> bytes:
    if size > MAX_BODY_BYTES:
        raise Damaged(f"the field at byte {source.position:,} is over {MAX_BODY_BYTES >> 20} MiB")
    data = source.read(size)
    if len(data) < size:
        raise Damaged(f"the protobuf is cut short at byte {source.position:,}")
    return data


def _field(tag: int, payload: bytes) -> bytes:
    return bytes([tag, *_VarintBytes(len(payload))]) + payload
