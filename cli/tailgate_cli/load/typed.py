"""Turns what was typed after `tailgate load` into the parts of a plan."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from tailgate.durations import parse_ms
from tailgate_budgets import TailgateError
from tailgate_cli.load.options import Sending
from tailgate_load.inputs.arrivals import read_arrivals
from tailgate_load.inputs.bodies import read_bodies, typed_body
from tailgate_load.plan import Plan, new_name

_VARIABLE = re.compile(r"\$(?:\$|\{([A-Za-z_]\w*)\}|([A-Za-z_]\w*))")


def plan(sending: Sending, **more: Any) -> Plan:
    max_lag_s = seconds("--max-lag", sending.max_lag)
    return Plan(
        name=sending.name or new_name(),
        rate=sending.rate,
        method=sending.method,
        headers=_headers(sending.header or ()),
        bodies=_bodies(sending.body, sending.bodies),
        warm_up_s=seconds("--warm-up", sending.warm_up),
        timeout_s=seconds("--timeout", sending.timeout) or 0,
        max_lag_ms=max_lag_s and max_lag_s * 1000,
        **more,
    )


def seconds(option: str, text: str | None) -> float | None:
    """A bare number is seconds, as for other load generators."""
    if text is None:
        return None
    try:
        return parse_ms(f"{text}s" if re.fullmatch(r"[\d.]+", text) else text) / 1000
    except ValueError as error:
        raise TailgateError(f"{option}: {error}") from None


def share(option: str, text: str | None) -> float | None:
    if text is None:
        return None
    if not re.fullmatch(r"(?=.*[1-9])\d+(\.\d+)? ?%", text):
        raise TailgateError(f"{option} takes a percentage above zero, like 5%")
    return float(text[:-1]) / 100


def _headers(lines: Sequence[str]) -> dict[str, str]:
    """`$NAME` and `${NAME}` come from the environment. No message repeats a value."""
    found = {}
    for line in lines:
        name, colon, value = line.partition(":")
        if not colon:
            raise TailgateError("a --header has no colon; write it like 'X-Tenant: acme'")
        found[name.strip()] = _VARIABLE.sub(_from_environment, value).strip()
    return found


def _bodies(body: str | None, file: Path | None) -> list[Any]:
    if body is not None and file:
        raise TailgateError("--body and --bodies both say what to send; keep one")
    if body is not None and body.startswith("@"):
        raise TailgateError(f"to send what is in a file, write --bodies {body[1:80]}")
    return read_bodies(file) if file else [] if body is None else [typed_body(body)]


def arrivals(text: str) -> Literal["poisson", "constant"] | list[float]:
    if text.lower() in ("poisson", "constant"):
        return "poisson" if text.lower() == "poisson" else "constant"
    if not Path(text).expanduser().exists():
        raise TailgateError(f"--arrivals is poisson, constant or a file, and there is no {text}")
    return read_arrivals(Path(text))


def _from_environment(found: re.Match[str]) -> str:
    if not (name := found[1] or found[2]):
        return "$"
    if not (value := os.environ.get(name, "").strip()):
        raise TailgateError(f"a --header needs the variable {name}; set it, or write $$ for a $")
    return value
