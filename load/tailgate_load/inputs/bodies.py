"""The bodies that a run sends in turn."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

from tailgate_budgets import TailgateError
from tailgate_load.inputs.text_files import read_text

EXPECTED = "_expected"  # a field for the scoring function, which the target never sees
CASE = "_case"  # the name of its test case, likewise

_BLANK = re.compile(r"[\s\ufeff\x1a]*")


def read_bodies(path: Path) -> list[Any]:
    """JSON values one after another, as in JSON Lines; or one array of them."""
    bodies = _values(read_text(path), str(path))
    if len(bodies) == 1 and isinstance(bodies[0], list):
        bodies = bodies[0]
    if not bodies:
        raise TailgateError(f"{path} has no bodies; write one JSON value on each line")
    return bodies


def typed_body(text: str) -> Any:
    """JSON if it begins like an object or an array, and otherwise the text as it is."""
    if not text.lstrip().startswith(("{", "[")):
        return text.encode(errors="surrogateescape")
    first, *more = _values(text, "--body")
    if more:
        raise TailgateError("--body holds several values; put them in a file for --bodies")
    return first


def as_sent(body: Any) -> Any:
    if isinstance(body, dict):
        return {key: value for key, value in body.items() if key not in (EXPECTED, CASE)}
    return body


def case_name(body: Any) -> str:
    """Its own, or else one from its content, which outlasts a new order of the file."""
    if isinstance(body, dict) and body.get(CASE) is not None:
        return str(body[CASE])
    content = json.dumps(as_sent(body), sort_keys=True, default=repr).encode()
    return f"body-{hashlib.sha256(content).hexdigest()[:10]}"


def _values(text: str, origin: str) -> list[Any]:
    def after_blanks(position: int) -> int:
        return blanks.end() if (blanks := _BLANK.match(text, position)) else position

    decoder, values, position = json.JSONDecoder(), [], after_blanks(0)
    while position < len(text):
        try:
            value, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise TailgateError(
                f"{origin}, line {error.lineno}, column {error.colno}: not JSON ({error.msg}); "
                'write each body like {"question": "Why?"}'
            ) from None
        except (RecursionError, ValueError):
            raise TailgateError(
                f"{origin} is nested too deeply, or has too long a number"
            ) from None
        values.append(value)
        position = after_blanks(position)
    return values
