from dataclasses import replace
from typing import Annotated

import typer
from typer import Argument

from tailgate_budgets import TailgateError
from tailgate_cli.load.options import Sending
from tailgate_cli.options import BudgetsPath, Db, Format, Output, panel_option

_WHAT, _WHEN, _LIMITS = "What to measure", "When to send", "Limits"


def load(
    target: Annotated[str, Argument(help="A URL, or module:function.")],
    sending: Sending,
    action: Annotated[
        str | None, panel_option(_WHAT, "Whose budget judges it.", "NAME", usual="from the route")
    ] = None,
    score: Annotated[
        str | None, panel_option(_WHAT, "Scores each (body, answer).", "MODULE:FUNCTION")
    ] = None,
    sweep: Annotated[
        str | None,
        panel_option(_WHEN, "Find the highest rate that holds: 1,2,4 or 1..64.", "RATES"),
    ] = None,
    arrivals: Annotated[
        str, panel_option(_WHEN, "poisson, constant, or a CSV file of times.", "KIND")
    ] = "poisson",
    speed: Annotated[
        float | None, panel_option(_WHEN, "Replay this much faster.", "FACTOR")
    ] = None,
    seed: Annotated[int, panel_option(_WHEN, "Of Poisson arrivals.", "NUMBER")] = 0,
    duration: Annotated[
        str | None,
        panel_option(_LIMITS, "Stop after this long.", "TIME", usual="once precise, or 5m"),
    ] = None,
    requests: Annotated[
        int | None, panel_option(_LIMITS, "Stop after this many.", "NUMBER")
    ] = None,
    precision: Annotated[
        str | None,
        panel_option(_LIMITS, "Stop once the interval is this narrow, as in 5%.", "SHARE"),
    ] = None,
    max_in_flight: Annotated[
        int, panel_option(_LIMITS, "Give up at this many.", "NUMBER")
    ] = 10_000,
    db: Db = None,
    budgets: BudgetsPath = None,
    format: Format = "table",
    output: Output = None,
) -> None:
    """Send requests on a schedule, and store them as a run. Exits 3 if it could not keep time."""
    from tailgate_budgets import load as load_budgets
    from tailgate_cli.load import typed
    from tailgate_cli.load.reporting import report_run, report_sweep
    from tailgate_load.sweeping import parse_rates

    if sweep is not None and (sending.rate is not None or speed is not None):
        raise TailgateError("--sweep sets the rates; leave out --rate and --speed")
    rates = None if sweep is None else parse_rates(sweep)
    plan = typed.plan(
        replace(sending, rate=rates.rising[0]) if rates else sending,
        target=target,
        action=action,
        arrivals=typed.arrivals(arrivals),
        speed=speed,
        seed=seed,
        duration_s=typed.seconds("--duration", duration),
        requests=requests,
        precision=typed.share("--precision", precision),
        max_in_flight=max_in_flight,
        score=score,
    )
    declared = load_budgets(budgets)
    if rates:
        raise typer.Exit(report_sweep(plan, rates, db, declared, format, output))
    raise typer.Exit(report_run(plan, db, declared, format, output))
