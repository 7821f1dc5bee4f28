"""Trace and span ids written as text. Each function gives None for what is not an id."""

import binascii
import hashlib
import re

_HEX = re.compile("[0-9a-fA-F]+")
_BASE64 = {
    8: re.compile("[A-Za-z0-9+/_-]{11}="),
    16: re.compile("[A-Za-z0-9+/_-]{22}=="),
}
_FROM_URL_SAFE = str.maketrans("-_", "+/")


def exact_id(written: object, size: int) -> int | None:
    """An id of `size` bytes, in hex or base64. An absent one is 0."""
    if not isinstance(written, str):
        return 0 if written is None else None
    if len(written) == 2 * size and _HEX.fullmatch(written):
        return int(written, 16)
    if _BASE64[size].fullmatch(written):
        return int.from_bytes(binascii.a2b_base64(written.translate(_FROM_URL_SAFE)))
    return None if written else 0


def any_id(written: object, size: int) -> int | None:
    """Also what files hold: hex without its leading zeros, and labels, which are hashed."""
    exact = exact_id(written, size)
    if exact is not None or not isinstance(written, str):
        return exact
    if len(written) < 2 * size and _HEX.fullmatch(written):
        return int(written, 16)
    digest = hashlib.blake2b(written.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest) or 1
