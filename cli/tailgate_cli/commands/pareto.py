from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from tailgate_budgets import TailgateError
from tailgate_budgets import load as load_budgets
from tailgate_cli.options import Format, Output, Reading, reads_store
from tailgate_cli.output.document import show
from tailgate_cli.output.terminal import deliver, warn

_INTERRUPTED = 130


def _term(meaning: str, metavar: str | None, usual: str | bool = True) -> Any:
    return Option(help=meaning, metavar=metavar, show_default=usual, rich_help_panel="What to meet")


def _run(meaning: str, metavar: str | None, *names: str) -> Any:
    return Option(*names, help=meaning, metavar=metavar, rich_help_panel="A matrix, with a target")


@reads_store
def pareto(
    reading: Reading,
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
    budget: Annotated[str | None, _term("Such as 1.2s, or p99=2s.", "TIME", "the action's")] = None,
    metric: Annotated[Literal["duration", "ttft"], _term("What is timed.", None)] = "duration",
    percentile: Annotated[float | None, _term("Such as 99.", "P", "the budget's, or 95")] = None,
    headroom: Annotated[str, _term("To spare under the budget.", "SHARE")] = "20%",
    score: Annotated[
        str | None,
        _term("The score to plot; in a matrix, or a module:function.", "NAME", "the floor's"),
    ] = None,
    floor: Annotated[str | None, _term("Such as 0.8, or answer=0.8.", "MEAN", "min_score")] = None,
    max_errors: Annotated[str | None, _term("Such as 1%.", "SHARE", "max_errors, or 5%")] = None,
    prefer: Annotated[
        Literal["cost", "quality", "latency"] | None,
        _term("What decides among those that meet it all.", None, "cost if there is a floor"),
    ] = None,
    vary: Annotated[list[str] | None, _run("Such as k=1,2,4. Repeat it.", "KEY=VALUES")] = None,
    matrix: Annotated[Path | None, _run("The variants, in TOML.", "FILE")] = None,
    rate: Annotated[float | None, _run("Requests a second.", "NUMBER")] = None,
    requests: Annotated[int, _run("For each variant.", "NUMBER")] = 100,
    rounds: Annotated[int, _run("How many turns each variant takes.", "NUMBER")] = 4,
    arrivals: Annotated[Literal["poisson", "constant"], _run("Their spacing.", None)] = "poisson",
    warm_up: Annotated[str | None, _run("Before each turn; by default up to 5s.", "TIME")] = None,
    method: Annotated[str | None, _run("As for load.", "NAME")] = None,
    header: Annotated[list[str] | None, _run("As for load.", "TEXT", "--header", "-H")] = None,
    body: Annotated[str | None, _run("As for load.", "JSON")] = None,
    bodies: Annotated[Path | None, _run("The questions, as JSON Lines.", "FILE")] = None,
    timeout: Annotated[str, _run("As for load.", "TIME")] = "60s",
    max_lag: Annotated[str | None, _run("As for load.", "TIME")] = None,
    name: Annotated[str | None, _run("The run's name; by default the time.", "TEXT")] = None,
    format: Format = "table",
    output: Output = None,
) -> None:
    """Compare variants on latency, quality and cost, and recommend one."""
    from tailgate_analysis.frontier import pareto as find_frontier
    from tailgate_analysis.frontier import read_question
    from tailgate_analysis.text import as_json
    from tailgate_budgets.prices import load_prices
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
        from tailgate_cli.load import typed
        from tailgate_load.inputs.variants import matrix_of
        from tailgate_load.matrix import run_matrix
        from tailgate_load.plan import Plan, new_name

        if reading != Reading(db=reading.db, budgets=reading.budgets, action=reading.action):
            raise TailgateError("a matrix makes its own requests; leave out --url and any filter")
        variants = matrix_of(vary or (), matrix)
        plan = Plan(
            target=target,
            action=reading.action,
            name=name or new_name(),
            rate=rate,
            requests=requests,
            arrivals=arrivals,
            warm_up_s=typed.seconds("--warm-up", warm_up),
            timeout_s=typed.seconds("--timeout", timeout) or 0,
            max_lag_ms=(typed.seconds("--max-lag", max_lag) or 0) * 1000 or None,
            headers=typed.headers(header or ()),
            bodies=typed.bodies(body, bodies),
            method=method,
            score=scorer,
        )
        is_whole = run_matrix(plan, variants, rounds, reading.db, load_budgets(reading.budgets))
        ending = "It is stored" if is_whole else "Stopped early, so the variants' turns are uneven"
        warn(f"{ending}. To ask again: tailgate pareto --load-run {plan.name}")
        reading = replace(reading, load_run=plan.name)
    elif vary or matrix or rate or body or bodies:
        raise TailgateError("a matrix needs a target: tailgate pareto URL --vary k=1,2,4 --rate 1")

    found = find_frontier(reading.connect().source, reading.selection(), question, priced)
    if format == "json":
        deliver(as_json(frontier_fields(found)), output)
    else:
        show(frontier_blocks(found), markdown=format == "markdown", output=output)
    raise typer.Exit(0 if is_whole else _INTERRUPTED)
