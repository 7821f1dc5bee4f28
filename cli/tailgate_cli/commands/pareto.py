from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from tailgate_cli.options import Format, Output, Reading, reads_store
from tailgate_cli.output.document import show
from tailgate_cli.output.terminal import deliver


def _term(meaning: str, metavar: str | None, usual: str | bool = False) -> Any:
    return Option(help=meaning, metavar=metavar, show_default=usual, rich_help_panel="What to meet")


@reads_store
def pareto(
    reading: Reading,
    by: Annotated[
        list[str] | None,
        Option(
            help="A column, an attribute or load_run, whose values are the variants. Repeat it.",
            metavar="KEY",
            show_default="what a matrix varied, else model or release",
        ),
    ] = None,
    prices: Annotated[
        Path | None, Option(help="Your prices.", metavar="FILE", show_default="prices.toml")
    ] = None,
    budget: Annotated[str | None, _term("Such as 1.2s, or p99=2s.", "TIME", "the action's")] = None,
    metric: Annotated[
        Literal["duration", "ttft"], _term("What is timed.", None, True)
    ] = "duration",
    percentile: Annotated[float | None, _term("Such as 99.", "P", "the budget's, or 95")] = None,
    headroom: Annotated[str | None, _term("To spare under the budget.", "SHARE", "20%")] = None,
    score: Annotated[str | None, _term("The score that is quality.", "NAME", "the floor's")] = None,
    floor: Annotated[str | None, _term("Such as 0.8, or answer=0.8.", "MEAN", "min_score")] = None,
    max_errors: Annotated[str | None, _term("Such as 1%.", "SHARE", "max_errors, or 5%")] = None,
    prefer: Annotated[
        Literal["cost", "quality", "latency"] | None,
        _term("What decides among those that meet it all.", None, "cost if there is a floor"),
    ] = None,
    format: Format = "table",
    output: Output = None,
) -> None:
    """Compare variants on latency, quality and cost, and recommend one."""
    from tailgate_analysis.frontier.pareto import pareto as find_frontier
    from tailgate_analysis.frontier.typed import read_question
    from tailgate_budgets.prices import load_prices
    from tailgate_cli.output.frontier import frontier_blocks, frontier_fields
    from tailgate_cli.output.tables import as_json

    question = read_question(
        by=by or (),
        score=score,
        metric=metric,
        percentile=percentile,
        budget=budget,
        floor=floor,
        max_errors=max_errors,
        headroom=headroom,
        prefer=prefer,
    )
    priced = load_prices(prices, beside=reading.budgets)
    found = find_frontier(reading.connect().source, reading.selection(), question, priced)
    if format == "json":
        deliver(as_json(frontier_fields(found)), output)
    else:
        show(frontier_blocks(found), markdown=format == "markdown", output=output)
