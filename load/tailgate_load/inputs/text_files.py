"""Reads the small text files that describe a load."""

import json
from pathlib import Path

from tailgate_budgets import TailgateError

MAX_BYTES = 256 * 2**20


def read_text(path: Path, errors: str = "strict") -> str:
    """With plain line ends, and no byte order mark."""
    try:
        with path.expanduser().open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise TailgateError(f"cannot read {path}: {error.strerror}; check the path") from None
    if len(data) > MAX_BYTES:
        raise TailgateError(f"{path} is over {MAX_BYTES >> 20} MiB; use a part of it")
    try:
        text = data.decode(json.detect_encoding(data), errors)
    except UnicodeDecodeError:
        raise TailgateError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
