"""The command that splits an action's ceiling over its steps."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from tailgate_budgets import TailgateError
from tailgate_cli.options import Format, Output, Reading
from tailgate_cli.output.terminal import warn

if TYPE_CHECKING:
    from tailgate_analysis.allocation import Allocation
    from tailgate_analysis.selection import Traffic

OUT_OF_REACH = 1


def allocate(
    reading: Reading,
    target: Annotated[
        str | None, Option(help="Such as 1s.", metavar="TIME", show_default="the action's ceiling")
    ] = None,
    percentile: Annotated[
        float | None, Option(help="Such as 99.", metavar="P", show_default="the budget's, or 95")
    ] = None,
    keep: Annotated[
        list[str] | None, Option(help="This step stays as fast as it is.", metavar="STEP")
    ] = None,
    segment: Annotated[
        str | None, Option(help="Split this segment's ceiling.", metavar="NAME")
    ] = None,
    write: Annotated[bool, Option("--write", help="Put them in the budgets file.")] = False,
    format: Format = "table",
    output: Output = None,
) -> None:
    """Split an action's ceiling into step ceilings that meet it together."""
    from tailgate_analysis import allocation
    from tailgate_analysis.text import show_value
    from tailgate_cli.output.document import Block, Heading, Styled, Table, show, show_json
    from tailgate_cli.output.verdicts import window_fields

    target_ms = None if target is None else _duration(target)
    traffic = reading.traffic()
    action = traffic.only_action()
    found = allocation.allocate(traffic, action, target_ms, percentile, keep or (), segment)
    warn(*traffic.notes)
    if write and found.reachable:
        warn(f"Wrote {len(found.lines()) - 1} step ceilings to {_write(found, traffic)}.")
    elif write:
        warn("Nothing was written; choose a --target that is in reach.")
    elif warning := allocation.overcommitted(traffic, action):
        warn(warning)
    if format == "json":
        show_json(window_fields(traffic) | found.as_row(), output)
    else:
        headers = ("Step", "Observed", f"Fastest {allocation.FASTEST:.0%}", "Ceiling", "Change")
        rows = [
            (
                each.step,
                *map(show_value, (each.observed_ms, each.fastest_ms, each.budget_ms)),
                "kept" if each.kept else f"{each.budget_ms / each.observed_ms - 1:+.0%}",
            )
            for each in found.steps
        ]
        blocks: list[Block] = [
            traffic.scope.describe(),
            Heading(f"{action}, {segment}" if segment else action),
            Styled(found.summary, "bold"),
        ]
        show([*blocks, Table(headers, rows, headers[1:]), found.why_no_sum], format, output)
    raise typer.Exit(0 if found.reachable else OUT_OF_REACH)


def _duration(typed: str) -> float:
    from tailgate_budgets.values import BadEntry, Entry

    try:
        return Entry(typed, place="--target").duration_ms()
    except BadEntry as error:
        raise TailgateError(str(error)) from None


def _write(found: "Allocation", traffic: "Traffic") -> Path:
    from tailgate_budgets.editing import set_ceilings
    from tailgate_budgets.files import DEFAULT_NAME

    options, declarations = traffic.options(found.action), traffic.declarations
    if options.all_lines() and found.action not in declarations.actions:
        raise TailgateError(
            f"{found.action!r} has its budget from a pattern, which other actions share; give it "
            "a table of its own, and run this again"
        )
    if traffic.selection.where:
        raise TailgateError(
            "with --where these ceilings fit only a part of the action; make that a segment, and "
            "name it with --segment"
        )
    path = Path(options.file or declarations.path or DEFAULT_NAME).expanduser()
    set_ceilings(path, found.lines())
    return path
