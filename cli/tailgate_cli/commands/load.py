from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from tailgate_budgets import TailgateError
from tailgate_budgets import load as load_budgets
from tailgate_cli.options import BudgetsPath, Db, Format, Output

_WHAT, _WHEN, _LIMITS = "What to send", "When to send", "Limits"


def _option(panel: str, meaning: str, metavar: str, *names: str, usual: str | bool = True) -> Any:
    return Option(*names, help=meaning, metavar=metavar, rich_help_panel=panel, show_default=usual)


def load(
    target: Annotated[str, Argument(help="A URL, or module:function.")],
    action: Annotated[
        str | None, _option(_WHAT, "Whose budget judges it.", "NAME", usual="from the route")
    ] = None,
    method: Annotated[
        str | None, _option(_WHAT, "HTTP method.", "NAME", usual="POST with a body, or GET")
    ] = None,
    header: Annotated[
        list[str] | None,
        _option(
            _WHAT, "'Name: value'; $NAME is read from the environment.", "TEXT", "--header", "-H"
        ),
    ] = None,
    body: Annotated[str | None, _option(_WHAT, "The body of every request.", "JSON")] = None,
    bodies: Annotated[Path | None, _option(_WHAT, "JSON Lines, sent in turn.", "FILE")] = None,
    score: Annotated[
        str | None, _option(_WHAT, "Scores each (body, answer).", "MODULE:FUNCTION")
    ] = None,
    rate: Annotated[float | None, _option(_WHEN, "Requests a second.", "NUMBER")] = None,
    sweep: Annotated[
        str | None, _option(_WHEN, "Find the highest rate that holds: 1,2,4 or 1..64.", "RATES")
    ] = None,
    arrivals: Annotated[
        str, _option(_WHEN, "poisson, constant, or a CSV file of times.", "KIND")
    ] = "poisson",
    speed: Annotated[float | None, _option(_WHEN, "Replay this much faster.", "FACTOR")] = None,
    seed: Annotated[int, _option(_WHEN, "Of Poisson arrivals.", "NUMBER")] = 0,
    warm_up: Annotated[
        str | None, _option(_WHEN, "Sent first, and not counted.", "TIME", usual="up to 5s")
    ] = None,
    duration: Annotated[
        str | None, _option(_LIMITS, "Stop after this long.", "TIME", usual="once precise, or 5m")
    ] = None,
    requests: Annotated[int | None, _option(_LIMITS, "Stop after this many.", "NUMBER")] = None,
    precision: Annotated[
        str | None, _option(_LIMITS, "Stop once the interval is this narrow, as in 5%.", "SHARE")
    ] = None,
    timeout: Annotated[str, _option(_LIMITS, "A request fails after this long.", "TIME")] = "60s",
    max_in_flight: Annotated[int, _option(_LIMITS, "Give up at this many.", "NUMBER")] = 10_000,
    max_lag: Annotated[
        str | None,
        _option(_LIMITS, "How late it may send, at p99.", "TIME", usual="5ms, or 5% of p95"),
    ] = None,
    name: Annotated[str | None, Option(help="The run's name.", show_default="the time")] = None,
    db: Db = None,
    budgets: BudgetsPath = None,
    format: Format = "table",
    output: Output = None,
) -> None:
    """Send requests on a schedule, and store them as a run. Exits 3 if it could not keep time."""
    from tailgate_cli.load import typed
    from tailgate_cli.load.reporting import report_run, report_sweep
    from tailgate_load.plan import Plan, new_name
    from tailgate_load.sweeping import parse_rates

    if sweep is not None and (rate is not None or speed is not None):
        raise TailgateError("--sweep sets the rates; leave out --rate and --speed")
    rates = None if sweep is None else parse_rates(sweep)
    max_lag_s = typed.seconds("--max-lag", max_lag)
    plan = Plan(
        target=target,
        action=action,
        name=new_name() if name is None else name,
        rate=rates.rising[0] if rates else rate,
        arrivals=typed.arrivals(arrivals),
        speed=speed,
        seed=seed,
        duration_s=typed.seconds("--duration", duration),
        requests=requests,
        precision=typed.share("--precision", precision),
        warm_up_s=typed.seconds("--warm-up", warm_up),
        method=method,
        headers=typed.headers(header or ()),
        bodies=typed.bodies(body, bodies),
        timeout_s=typed.seconds("--timeout", timeout) or 0,
        max_in_flight=max_in_flight,
        max_lag_ms=max_lag_s and max_lag_s * 1000,
        score=score,
    )
    declared = load_budgets(budgets)
    if rates:
        raise typer.Exit(report_sweep(plan, rates, db, declared, format, output))
    raise typer.Exit(report_run(plan, db, declared, format, output))
