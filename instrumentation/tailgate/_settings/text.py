"""Bytes to text, for every file that a user writes."""

import json


def decode_text(data: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32, with or without a byte order mark; else UnicodeDecodeError."""
    return data.decode(json.detect_encoding(data))
