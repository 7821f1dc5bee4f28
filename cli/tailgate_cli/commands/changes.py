"""Commands that find what got slower."""

from typing import Annotated, Literal

from typer import Option

from tailgate_cli.options import Format, Output, PairBy, Reading
from tailgate_cli.output.terminal import warn


def compare(
    reading: Reading,
    baseline: Annotated[str, Option(help="A release, FROM..TO, or a file.", metavar="SIDE")],
    candidate: Annotated[
        str | None,
        Option(
            help="A release or a range.",
            metavar="SIDE",
            show_default="latest; against a file, the window",
        ),
    ] = None,
    metric: Annotated[
        Literal["duration", "ttft"] | None, Option(help="Only this, whatever the budgets name.")
    ] = None,
    percentile: Annotated[float | None, Option(help="Only this, such as 99.", metavar="P")] = None,
    pair_by: PairBy = None,
    format: Format = "table",
    output: Output = None,
) -> None:
    """Say whether a release or a range is slower than another, in which step, and why."""
    from tailgate_analysis.change import compare, describe_left_out, left_out, sides
    from tailgate_analysis.gate import choose_sides
    from tailgate_analysis.selection import store_notes
    from tailgate_cli.gate import baselines
    from tailgate_cli.output.changes import comparison_blocks
    from tailgate_cli.output.document import show, show_json
    from tailgate_cli.output.verdicts import window_fields

    source = reading.source()
    with baselines.opened(baseline, source) as saved:
        if isinstance(saved, str):
            before, after = sides(source, reading.selection(), baseline, candidate or "latest")
        else:
            chosen = choose_sides(source, reading.selection(), saved, candidate)
            before, after = chosen.baseline, chosen.candidate
        comparisons = compare(before, after, metric, percentile, pair_by=pair_by)
        fields = {"baseline": window_fields(before), "candidate": window_fields(after)}
        rest = left_out(before, after)
    warn(*dict.fromkeys([*before.scope.caveats, *after.scope.caveats, *store_notes(source)]))
    if format == "json":
        show_json({"actions": comparisons, "actions_left_out": rest} | fields, output)
        return
    windows = [f"Baseline:  {before.scope.describe()}", f"Candidate: {after.scope.describe()}"]
    ending = ["", describe_left_out(rest)] if rest else []
    show([*windows, *comparison_blocks(comparisons), *ending], format, output)


def regressions(reading: Reading, format: Format = "table", output: Output = None) -> None:
    """Find when an action got slower, in which step, and why."""
    from tailgate_analysis.change import daily_peaks, regressions, why_none
    from tailgate_cli.output.changes import change_blocks
    from tailgate_cli.output.document import Block, show, show_json
    from tailgate_cli.output.verdicts import window_fields

    traffic = reading.traffic()
    found, peaks = regressions(traffic), daily_peaks(traffic)
    warn(*traffic.notes)
    if format == "json":
        show_json({"regressions": found, "daily_peaks": peaks} | window_fields(traffic), output)
        return
    blocks: list[Block] = [f"Window: {traffic.scope.describe()}"]
    blocks += [block for finding in found for block in change_blocks(finding)]
    if not found:
        blocks.append(why_none(traffic))
    show([*blocks, *(peak.summary for peak in peaks)], format, output)
