"""TOML as budgets are typed in it, for the SDK and the commands alike."""

import re
from typing import Any

MAX_TOML_BYTES = 1 << 20

# Closing quotes are optional so that an unclosed string is passed over once, not once per quote.
_STRING_OR_COMMENT = (
    r'("{3}(?:[^\\]|\\[\s\S])*?(?:"{3,5}|\\?\Z)'
    r"|'{3}[\s\S]*?(?:'{3,5}|\Z)"
    r"""|"(?:[^"\\\n]|\\.)*"?|'[^'\n]*'?|#.*)"""
)


def parse_toml(text: str) -> dict[str, Any]:
    """Raises ValueError, or RecursionError if it is nested too deeply.

    Two things that no TOML parser takes are allowed outside strings: an unquoted `p99.9` beside
    `p99`, and the no-break spaces that come with a paste from a web page.
    """
    import tomllib  # most processes have no file, and need not import it

    parts = re.split(_STRING_OR_COMMENT, re.sub(r"\r+\n?", "\n", text).removesuffix("\x1a"))
    code = [re.sub(r"[^\S\n]|[\u200b\ufeff]", " ", part) for part in parts[::2]]
    if re.search(r"(?:\. *+[\w-]++ *+){32}", "_".join(code)):
        raise RecursionError("it is nested too deeply")  # tomllib would take quadratic memory
    parts[::2] = [re.sub(r"(?<![\w-])([pP]\d+\.\d+)(?= *=)", r'"\1"', part) for part in code]
    return tomllib.loads("".join(parts))


def percentile_of(key: str) -> float | None:
    """Read `p95`, `P99.9`, `p99_9` or `max`. The range is not checked."""
    name = key.strip().lower()
    match = re.fullmatch(r"p(\d{1,6})(?:[._](\d{1,6}))?", "p100" if name == "max" else name)
    return float(f"{match[1]}.{match[2] or 0}") if match else None
