"""A file's bytes, decompressed as they are read, from a stream that may not seek."""

import io
import json
from collections.abc import Iterator
from typing import Any, BinaryIO

from tailgate_collector.decode import compression
from tailgate_collector.decode.limits import MAX_BODY_BYTES

GZIP_MAGIC = b"\x1f\x8b"
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"

_BLOCK_BYTES = 256 * 1024
_INFLATED_BYTES = 16 * 1024  # at a time, which bounds what is lost just before a damaged spot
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


class _Raw(io.RawIOBase):
    def __init__(self, source: Source) -> None:
        self._source = source

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._source.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def lines(source: Source) -> Iterator[str]:
    encoding = json.detect_encoding(source.peek(4))
    text = io.TextIOWrapper(io.BufferedReader(_Raw(source)), encoding, errors="replace")
    while line := text.readline(MAX_BODY_BYTES):
        if len(line) == MAX_BODY_BYTES:
            raise Damaged(f"a line is over {MAX_BODY_BYTES >> 20} MiB")
        yield line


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
    try:
        with compression.OPENERS[codec](source) as file:
            while block := file.read1(_INFLATED_BYTES):
                yield block
    except (EOFError, *compression.ERRORS) as error:
        what = "cut short at" if isinstance(error, EOFError) else "damaged before"
        fault = f"the {codec} data is {what} byte {source.position:,}"
        raise Damaged(source.fault or fault) from None
    if source.fault:
        raise Damaged(source.fault)
