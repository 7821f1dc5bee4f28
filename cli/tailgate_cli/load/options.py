"""The options that `load` and a matrix of `pareto` share."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated

from tailgate_cli.options import panel_option

_option = partial(panel_option, "Sending requests")


@dataclass(frozen=True)
class Sending:
    rate: Annotated[float | None, _option("Requests a second.", "NUMBER")] = None
    method: Annotated[
        str | None, _option("HTTP method.", "NAME", usual="POST with a body, or GET")
    ] = None
    header: Annotated[
        list[str] | None,
        _option("'Name: value'; $NAME is read from the environment.", "TEXT", "--header", "-H"),
    ] = None
    body: Annotated[str | None, _option("The body of every request.", "JSON")] = None
    bodies: Annotated[Path | None, _option("JSON Lines, sent in turn.", "FILE")] = None
    warm_up: Annotated[
        str | None, _option("Sent before each run or turn; not counted.", "TIME", usual="up to 5s")
    ] = None
    timeout: Annotated[str, _option("A request fails after this long.", "TIME")] = "60s"
    max_lag: Annotated[
        str | None, _option("How late it may send, at p99.", "TIME", usual="5ms, or 5% of p95")
    ] = None
    name: Annotated[str | None, _option("The run's name.", "TEXT", usual="the time")] = None
