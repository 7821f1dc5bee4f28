from tailgate_cli.options import Format, Output, Reading, reads_store
from tailgate_cli.output.document import Block, Heading, show
from tailgate_cli.output.terminal import deliver, warn

_MOST_ACTIONS_WITHOUT_BUDGET = 20


@reads_store
def report(
    reading: Reading,
    format: Format = "table",
    output: Output = None,
) -> None:
    """Show each action's verdicts, and where its time goes."""
    from tailgate_analysis.traits import common_traits
    from tailgate_cli.output import verdicts
    from tailgate_cli.output.tables import as_json

    traffic = reading.traffic()
    statuses = traffic.statuses()
    if format == "json":
        actions = [
            summary
            | {"breakdown": traffic.breakdown(summary["action"]).to_dicts()}
            | {"in_common": common_traits(traffic, summary["action"])}
            for summary in traffic.actions().to_dicts()
        ]
        result = {"budgets": [status.as_row() for status in statuses], "actions": actions}
        deliver(as_json(result | verdicts.window_fields(traffic)), output)
        return

    budgeted = dict.fromkeys(status.budget.action for status in statuses)
    others = [action for action in traffic.action_names if action not in budgeted]
    summaries = traffic.actions([*budgeted, *others[:_MOST_ACTIONS_WITHOUT_BUDGET]])
    blocks: list[Block] = [f"Window: {traffic.scope.describe()}"]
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
