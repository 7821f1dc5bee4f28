"""Decompresses a request body without ever holding more than the limit."""

import gzip
import io
import zlib

import zstandard

from tailgate_collector.decode.errors import DecodeError
from tailgate_collector.decode.limits import MAX_BODY_BYTES

ENCODINGS = ("identity", "gzip", "deflate", "zstd")


class TooLarge(DecodeError):
    def __init__(self) -> None:
        super().__init__(f"the request is over {MAX_BODY_BYTES >> 20} MiB; send smaller batches")


def decompress(body: bytes, encoding: str) -> bytes:
    plain = first_bytes(body, encoding, MAX_BODY_BYTES + 1)
    if len(plain) > MAX_BODY_BYTES:
        raise TooLarge
    return plain


def first_bytes(body: bytes, encoding: str, most: int) -> bytes:
    """No more than `most` are decompressed; a plain body is given whole."""
    try:
        return _inflated(body, encoding, most)
    except (OSError, EOFError, zlib.error, zstandard.ZstdError) as error:
        raise DecodeError(
            f"the body is not {encoding}, as Content-Encoding says: {error}"
        ) from error


def _inflated(body: bytes, encoding: str, most: int) -> bytes:
    if encoding == "gzip":
        return gzip.GzipFile(fileobj=io.BytesIO(body)).read(most)
    if encoding == "zstd":
        return zstandard.ZstdDecompressor().stream_reader(body, read_across_frames=True).read(most)
    if encoding == "deflate":
        inflater = zlib.decompressobj()
        plain = inflater.decompress(body, most)
        if len(plain) < most and not inflater.eof:
            raise EOFError("it ends early")
        return plain
    return body
