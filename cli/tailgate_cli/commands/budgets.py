"""Commands that propose budgets, and report on them."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from tailgate_budgets import TailgateError
from tailgate_cli.options import Output, Reading
from tailgate_cli.output.terminal import deliver, say, warn

_MOST_ACTIONS_WITHOUT_BUDGET = 20


def report(
    reading: Reading,
    format: Annotated[
        Literal["table", "json", "markdown", "html"],
        Option(help="How to show it. HTML is one file that opens offline."),
    ] = "table",
    output: Output = None,
) -> None:
    """Show each action's verdicts, and where its time goes."""
    from tailgate_analysis.change import live, regressions
    from tailgate_analysis.error_budgets import error_budgets, loss_of
    from tailgate_analysis.explain import action_summary, breakdown, common_traits
    from tailgate_analysis.verdicts import conclusion, statuses_of
    from tailgate_cli.output import verdicts
    from tailgate_cli.output.document import Block, Heading, Styled, show, show_json

    traffic = reading.traffic()
    if format == "html":
        from tailgate_dashboard.report.document import html_report

        deliver(html_report(traffic, regressions(traffic)), output)
        return

    statuses = statuses_of(traffic)
    if format == "json":
        actions = [
            summary
            | {"breakdown": breakdown(traffic, summary["action"]).to_dicts()}
            | {"in_common": common_traits(traffic, summary["action"])}
            for summary in action_summary(traffic).to_dicts()
        ]
        result = {"budgets": [status.as_row() for status in statuses], "actions": actions}
        result["error_budgets"] = [each.as_row() for each in error_budgets(traffic)]
        result["latency_costs"] = [
            {"action": action, **vars(loss), "summary": loss.summary}
            for action in traffic.action_names
            if (loss := loss_of(traffic, action))
        ]
        show_json(result | verdicts.window_fields(traffic), output)
        return

    budgeted = dict.fromkeys(status.budget.action for status in statuses)
    others = [action for action in traffic.action_names if action not in budgeted]
    summaries = action_summary(traffic, [*budgeted, *others[:_MOST_ACTIONS_WITHOUT_BUDGET]])
    blocks: list[Block] = [
        Styled(conclusion(traffic), "bold"),
        *(finding.summary for finding in live(regressions(traffic))),
        f"Window: {traffic.scope.describe()}",
    ]
    if format == "markdown" or output:
        blocks += traffic.notes
    else:
        warn(*traffic.notes)
    for summary in summaries.to_dicts():
        blocks += verdicts.action_blocks(traffic, summary)
    if silent := [s for s in statuses if s.budget.action not in summaries["action"]]:
        blocks += [Heading("Without traffic"), *verdicts.status_blocks(silent)]
    if left_out := others[_MOST_ACTIONS_WITHOUT_BUDGET:]:
        blocks += ["", f"{len(left_out):,} rarer actions are left out; name one with --action."]
    if others and not statuses:
        blocks += ["", "There are no budgets yet; `tailgate init` proposes some from this traffic."]
    show(blocks, format, output)


def init(
    reading: Reading,
    force: Annotated[bool, Option("--force", help="Replace an existing budgets file.")] = False,
    stdout: Annotated[bool, Option("--print", help="Print it, and write no file.")] = False,
) -> None:
    """Propose a budgets file from observed traffic, with 20% headroom."""
    from tailgate_analysis.selection import Traffic, open_source
    from tailgate_analysis.text import counted
    from tailgate_analysis.verdicts import proposal_text, propose
    from tailgate_budgets import Budgets, load

    path = reading.budgets or Path("budgets.toml")
    if path.exists() and not (force or stdout):
        raise TailgateError(
            f"{path} exists; see a proposal with --print, or replace it with --force"
        )
    try:
        existing = load(path)  # its window and environment carry over
    except TailgateError:
        existing = Budgets()
    traffic = Traffic(open_source(reading.db, reading.url, None, existing), reading.selection())
    lines = propose(traffic)
    warn(*traffic.scope.notes)
    if path.exists() and not stdout:
        deliver(path.read_bytes(), backup := path.with_name(path.name + ".bak"))
        warn(f"The earlier file is kept as {backup}; copy over any rules or alerts that it has.")
    deliver(proposal_text(traffic, lines), None if stdout else path)
    if not stdout:
        actions = counted(len({line.action for line in lines}), "action")
        say(f"Wrote {path}: {counted(len(lines), 'budget')} for {actions}.")
        say(f"Window: {traffic.scope.describe()}")
        say("Edit the ceilings, then run `tailgate report`.")
