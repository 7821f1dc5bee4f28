"""The Collector's file exporter puts each request behind a 4-byte big-endian length.

It does so for protobuf, and for JSON when it compresses. It may compress each frame by itself.
"""

from collections.abc import Iterator

from tailgate_collector.files.source import ZSTD_MAGIC, Damaged, Source, decompressed

_BLOCK_BYTES = 1024 * 1024
_OPENERS = (b"\n", b'{"', ZSTD_MAGIC)


def matches(head: bytes) -> bool:
    while head.startswith(bytes(4)):  # an empty request
        head = head[4:]
    # No text starts with a byte this low, but for UTF-16, which also has a zero in fifth place.
    return head[:1] < b"\x09" and head[4:].startswith(_OPENERS)


def payloads(source: Source) -> Iterator[Source]:
    """Each frame's content. Raises `Damaged` at the end if any frame was incomplete."""
    fault = None
    while prefix := source.read(4):
        start = source.position
        if len(prefix) < 4:
            raise Damaged(f"the last frame is cut short at byte {start:,}")
        if not (size := int.from_bytes(prefix)):
            continue
        blocks = _blocks(source, size)
        frame = Source(blocks)
        payload = decompressed(frame)
        if payload is frame:
            payload.position = start
        yield payload
        while frame.read(_BLOCK_BYTES):  # whatever its reader left
            pass
        if frame.fault:
            raise Damaged(fault or frame.fault)
        if payload.fault and not fault:
            fault = f"in the frame at byte {start - 4:,}, {payload.fault}"
    if fault:
        raise Damaged(fault)


def _blocks(source: Source, size: int) -> Iterator[bytes]:
    while size:
        block = source.read(min(size, _BLOCK_BYTES))
        if not block:
            raise Damaged(f"the last frame is cut short at byte {source.position:,}")
        size -= len(block)
        yield block
