from tailgate_cli.options import Format, Output, Reading, reads_store
from tailgate_cli.output.document import Block, show
from tailgate_cli.output.terminal import deliver, warn


@reads_store
def regressions(reading: Reading, format: Format = "table", output: Output = None) -> None:
    """Find when an action got slower, in which step, and why."""
    from tailgate_analysis.change import regressions, why_none
    from tailgate_analysis.text import as_json
    from tailgate_cli.output.changes import change_blocks
    from tailgate_cli.output.verdicts import window_fields

    traffic = reading.traffic()
    found = regressions(traffic)
    warn(*traffic.notes)
    if format == "json":
        deliver(as_json({"regressions": found} | window_fields(traffic)), output)
        return
    blocks: list[Block] = [f"Window: {traffic.scope.describe()}"]
    blocks += [block for finding in found for block in change_blocks(finding)]
    if not found:
        blocks.append(why_none(traffic))
    show(blocks, markdown=format == "markdown", output=output)
