from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from tailgate_budgets import TailgateError
from tailgate_cli.load.options import Sending
from tailgate_cli.options import Format, Output, Reading, panel_option
from tailgate_cli.output.terminal import warn

_INTERRUPTED = 130


_term = partial(panel_option, "What to meet")
_run = partial(panel_option, "A matrix, with a target")


def pareto(
    reading: Reading,
    sending: Sending,
    target: Annotated[
        str | None, Argument(help="A URL or module:function to run a matrix against.")
    ] = None,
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
    budget: Annotated[
        str | None, _term("Such as 1.2s, or p99=2s.", "TIME", usual="the action's")
    ] = None,
    metric: Annotated[Literal["duration", "ttft"], _term("What is timed.", None)] = "duration",
    percentile: Annotated[
        float | None, _term("Such as 99.", "P", usual="the budget's, or 95")
    ] = None,
    headroom: Annotated[str, _term("To spare under the budget.", "SHARE")] = "20%",
    score: Annotated[
        str | None,
        _term("The score to plot; in a matrix, or a module:function.", "NAME", usual="the floor's"),
    ] = None,
    floor: Annotated[
        str | None, _term("Such as 0.8, or answer=0.8.", "MEAN", usual="min_score")
    ] = None,
    max_errors: Annotated[
        str | None, _term("Such as 1%.", "SHARE", usual="max_errors, or 5%")
    ] = None,
    prefer: Annotated[
        Literal["cost", "quality", "latency"] | None,
        _term("What decides among those that meet it all.", None, usual="cost if there is a floor"),
    ] = None,
    vary: Annotated[list[str] | None, _run("Such as k=1,2,4. Repeat it.", "KEY=VALUES")] = None,
    matrix: Annotated[Path | None, _run("The variants, in TOML.", "FILE")] = None,
    requests: Annotated[int, _run("For each variant.", "NUMBER")] = 100,
    rounds: Annotated[int, _run("How many turns each variant takes.", "NUMBER")] = 4,
    arrivals: Annotated[Literal["poisson", "constant"], _run("Their spacing.", None)] = "poisson",
    format: Format = "table",
    output: Output = None,
) -> None:
    """Compare variants on latency, quality and cost, and recommend one."""
    from tailgate_analysis.frontier import pareto as find_frontier
    from tailgate_analysis.frontier import read_question
    from tailgate_budgets.prices import load_prices
    from tailgate_cli.output.document import show, show_json
    from tailgate_cli.output.frontier import frontier_blocks, frontier_fields
    from tailgate_load.inputs.functions import is_reference

    scorer = score if target and score and is_reference(score) else None
    question = read_question(
        by=by or (),
        score=None if scorer else score,
        metric=metric,
        percentile=percentile,
        budget=budget,
        floor=floor,
        max_errors=max_errors,
        headroom=headroom,
        prefer=prefer,
    )
    priced, is_whole = load_prices(prices, beside=reading.budgets), True
    if target:
        from tailgate_budgets import load as load_budgets
        from tailgate_cli.load import typed
        from tailgate_load.inputs.variants import matrix_of
        from tailgate_load.matrix import run_matrix

        if reading != Reading(db=reading.db, budgets=reading.budgets, action=reading.action):
            raise TailgateError("a matrix makes its own requests; leave out --url and any filter")
        variants = matrix_of(vary or (), matrix)
        plan = typed.plan(
            sending,
            target=target,
            action=reading.action,
            requests=requests,
            arrivals=arrivals,
            score=scorer,
        )
        is_whole = run_matrix(plan, variants, rounds, reading.db, load_budgets(reading.budgets))
        ending = "It is stored" if is_whole else "Stopped early, so the variants' turns are uneven"
        warn(f"{ending}. To ask again: tailgate pareto --load-run {plan.name}")
        reading = replace(reading, load_run=plan.name)
    elif vary or matrix or sending.rate or sending.body or sending.bodies:
        raise TailgateError("a matrix needs a target: tailgate pareto URL --vary k=1,2,4 --rate 1")

    found = find_frontier(reading.source(), reading.selection(), question, priced)
    if format == "json":
        show_json(frontier_fields(found), output)
    else:
        show(frontier_blocks(found), format, output)
    raise typer.Exit(0 if is_whole else _INTERRUPTED)
