"""The options that `check` and `run` share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from tailgate_cli.options import Output, PairBy


def _file(meaning: str) -> Any:
    return Option(help=meaning, metavar="FILE")


@dataclass(frozen=True)
class Gating:
    baseline: Annotated[
        str | None,
        Option(help="Also compare with a release, a range FROM..TO or a file.", metavar="SIDE"),
    ] = None
    candidate: Annotated[
        str | None, Option(help="The release or range to compare with it.", metavar="SIDE")
    ] = None
    pair_by: PairBy = None
    save_baseline: Annotated[Path | None, _file("Save the judged requests as Parquet.")] = None
    allow_missing_baseline: Annotated[
        bool,
        Option("--allow-missing-baseline", help="If its file is absent, check only the budgets."),
    ] = False
    allow_unclear: Annotated[
        bool,
        Option("--allow-unclear", help="Pass what is unclear, if its observed value would pass."),
    ] = False
    format: Annotated[
        Literal["table", "json", "junit", "markdown"], Option(help="How to show it.")
    ] = "table"
    output: Output = None
    json: Annotated[Path | None, _file("Also write JSON to this file.")] = None
    junit: Annotated[Path | None, _file("Also write JUnit XML to this file.")] = None
    markdown: Annotated[Path | None, _file("Also write Markdown to this file.")] = None
