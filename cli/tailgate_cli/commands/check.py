from typing import Annotated

import typer
from typer import Option

from tailgate_cli.options import Format, Output, Reading, reads_store
from tailgate_cli.output.document import Block, Styled, show
from tailgate_cli.output.terminal import deliver, warn


@reads_store
def check(
    reading: Reading,
    allow_unclear: Annotated[
        bool,
        Option("--allow-unclear", help="Pass an unclear budget whose observed value is within it."),
    ] = False,
    format: Format = "table",
    output: Output = None,
) -> None:
    """The gate. Exits 0 if the budgets hold, 1 on a breach, and 3 if it cannot tell yet."""
    from tailgate_analysis import gate
    from tailgate_cli.output import verdicts
    from tailgate_cli.output.tables import as_json

    traffic = reading.traffic(ends_now=True)
    result = gate.check(traffic, allow_unclear=allow_unclear)
    warn(*traffic.notes)
    if format == "json":
        fields = {
            "outcome": result.outcome.name.lower(),
            "summary": result.summary(),
            "budgets": [status.as_row() for status in result.statuses],
        }
        deliver(as_json(fields | verdicts.window_fields(traffic)), output)
    else:
        blocks: list[Block] = [
            f"Window: {traffic.scope.describe()}",
            *verdicts.status_blocks(result.statuses),
            Styled(result.summary(), "bold"),
        ]
        show(blocks, markdown=format == "markdown", output=output)
    raise typer.Exit(result.outcome)
