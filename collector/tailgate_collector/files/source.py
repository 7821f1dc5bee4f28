"""A file's bytes, decompressed as they are read, from a stream that may not seek."""

import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO

import zstandard

GZIP_MAGIC = b"\x1f\x8b"
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"

_BLOCK_BYTES = 256 * 1024
# Compressed input goes in by the slice, which bounds what one step can inflate to (32 MiB),
# and what is lost just before a damaged spot.
_SLICE_BYTES = 1024
_MAX_LAYERS = 3


class Damaged(Exception):
    """Part of a file cannot be read. The message says where and why."""


class Source:
    """Buffered bytes. Damage underneath looks like the end, and is kept in `fault`."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks
        self._buffer = bytearray()
        self.position = 0
        self.fault: str | None = None

    def peek(self, size: int) -> bytes:
        """The next `size` bytes, or fewer at the end."""
        try:
            while len(self._buffer) < size and (block := next(self._blocks, None)) is not None:
                self._buffer += block
        except Damaged as damage:
            self.fault = str(damage)
        return bytes(self._buffer[:size])

    def read(self, size: int) -> bytes:
        data = self.peek(size)
        del self._buffer[:size]
        self.position += len(data)
        return data


def from_stream(stream: BinaryIO) -> Source:
    return decompressed(Source(_blocks(stream)))


def decompressed(source: Source) -> Source:
    for _ in range(_MAX_LAYERS):
        head = source.peek(4)
        if head.startswith(GZIP_MAGIC):
            source = Source(_inflate(source, "gzip"))
        elif head == ZSTD_MAGIC or _is_skippable_zstd(head):
            source = Source(_inflate(source, "zstd"))
    return source


def _is_skippable_zstd(head: bytes) -> bool:
    return head[1:] == b"\x2a\x4d\x18" and head[0] >> 4 == 5


def _blocks(stream: BinaryIO) -> Iterator[bytes]:
    try:
        while block := stream.read(_BLOCK_BYTES):
            yield block
    except OSError as error:
        raise Damaged(f"reading failed ({error.strerror or error})") from None


def _inflate(source: Source, codec: str) -> Iterator[bytes]:
    """Every member or frame, one after another."""
    member: Any = None
    while data := source.read(_SLICE_BYTES):
        # Some writers pad between members with zeros.
        while data := data if member else data.lstrip(b"\0"):
            member = member or _new_member(codec)
            try:
                yield member.decompress(data)
            except (zlib.error, zstandard.ZstdError):
                raise Damaged(
                    f"the {codec} data is damaged near byte {source.position:,}"
                ) from None
            data, member = (member.unused_data, None) if member.eof else (b"", member)
    if source.fault:
        raise Damaged(source.fault)
    if member:
        raise Damaged(f"the {codec} data is cut short at byte {source.position:,}")


def _new_member(codec: str) -> Any:
    if codec == "gzip":
        return zlib.decompressobj(zlib.MAX_WBITS | 16)
    return zstandard.ZstdDecompressor().decompressobj()
