"""Decompresses a request body without ever holding more than the limit."""

import io
import zlib

from tailgate_collector.decode import compression
from tailgate_collector.decode.errors import DecodeError, TooLarge
from tailgate_collector.decode.limits import MAX_BODY_BYTES

ENCODINGS = ("identity", "deflate", *compression.OPENERS)


def decompress(body: bytes, encoding: str) -> bytes:
    plain = first_bytes(body, encoding, MAX_BODY_BYTES + 1)
    if len(plain) > MAX_BODY_BYTES:
        raise TooLarge
    return plain


def first_bytes(body: bytes, encoding: str, most: int) -> bytes:
    """No more than `most` are decompressed; a plain body is given whole."""
    if encoding == "identity" or not body:
        return body
    try:
        if encoding == "deflate":
            return _inflate(body, most)
        return compression.OPENERS[encoding](io.BytesIO(body)).read(most)
    except (EOFError, *compression.ERRORS) as error:
        raise DecodeError(
            f"the body is not {encoding}, as Content-Encoding says: {error}"
        ) from error


def _inflate(body: bytes, most: int) -> bytes:
    inflater = zlib.decompressobj()
    plain = inflater.decompress(body, most)
    if len(plain) < most and not inflater.eof:
        raise EOFError("it ends early")
    return plain
