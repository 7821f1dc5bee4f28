"""Reads the small text files that describe a load."""

from pathlib import Path

from tailgate.internal import decode_text
from tailgate_budgets import TailgateError

MAX_BYTES = 256 * 2**20


def read_text(path: Path, *, strict: bool = True) -> str:
    """Unless `strict`, bytes that are no text are replaced."""
    try:
        with path.expanduser().open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise TailgateError(f"cannot read {path}: {error.strerror}; check the path") from None
    if len(data) > MAX_BYTES:
        raise TailgateError(f"{path} is over {MAX_BYTES >> 20} MiB; use a part of it")
    try:
        return decode_text(data)
    except UnicodeDecodeError as error:
        if not strict:
            return data.decode(error.encoding, "replace")
        raise TailgateError(f"{path} is not UTF-8 or UTF-16 text; save it as UTF-8") from None
