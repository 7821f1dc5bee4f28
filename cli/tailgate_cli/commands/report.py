from typing import Annotated, Literal

from typer import Option

from tailgate_analysis.explain import action_summary, breakdown
from tailgate_analysis.verdicts import statuses_of
from tailgate_cli.options import Output, Reading, reads_store
from tailgate_cli.output.document import Block, Heading, Styled, show
from tailgate_cli.output.terminal import deliver, warn

_MOST_ACTIONS_WITHOUT_BUDGET = 20


@reads_store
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
    from tailgate_analysis.explain import common_traits
    from tailgate_analysis.text import as_json
    from tailgate_analysis.verdicts import conclusion
    from tailgate_cli.output import verdicts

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
        deliver(as_json(result | verdicts.window_fields(traffic)), output)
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
    show(blocks, markdown=format == "markdown", output=output)
