"""Load runs: the highest rate that a sweep held, and how one run went."""

from functools import partial

import streamlit as st

from tailgate_analysis import TailgateError
from tailgate_analysis.explain import over_time
from tailgate_analysis.load import (
    RunResult,
    Sweep,
    describe_run,
    run_result,
    run_traffic,
    show_rate,
    stored_sweep,
)
from tailgate_analysis.selection import LoadRun, Traffic, load_runs
from tailgate_analysis.stats import HEADLINE_PERCENTILES
from tailgate_analysis.text import show_value
from tailgate_analysis.verdicts import action_status
from tailgate_budgets.model import percentile_key
from tailgate_dashboard.charting import Panel, lead, show_panel
from tailgate_dashboard.drawing import load as drawing
from tailgate_dashboard.drawing.breakdown import stacked_means
from tailgate_dashboard.drawing.budget_tables import own_budgets
from tailgate_dashboard.drawing.charts import Landmarks, history
from tailgate_dashboard.drawing.markup import (
    Html,
    figures,
    heading,
    join,
    link,
    muted,
    notice,
    table,
    tag,
)
from tailgate_dashboard.place import SHARED, Place
from tailgate_dashboard.visit import Visit, draw, reworded, simulated_chip

_MOST_LISTED = 50
_WAYS_IN = {
    "One rate": "tailgate load http://127.0.0.1:8000/chat --action chat --rate 5 --body '{...}'",
    "A sweep over rates": "tailgate load http://127.0.0.1:8000/chat --action chat --sweep 1..64",
    "A Python function": "tailgate load my_app:answer --rate 5 --bodies questions.jsonl",
}
_NO_STEPS = "No steps are known. To see them, have the service send spans to this server."


def show(visit: Visit) -> None:
    snapshot, source = visit.snapshot, visit.snapshot.traffic.source
    runs = snapshot.keep("load runs", lambda: load_runs(source))
    if not runs:
        rows = ([what, tag("code", command)] for what, command in _WAYS_IN.items())
        draw(
            tag("div.title", tag("h1", "No load runs yet")),
            heading("Make one", "A budget measured on an idle system says nothing."),
            table({"To try": "plain", "Run": "plain"}, rows),
        )
        return
    named = next((run for run in runs if run.name == snapshot.traffic.scope.load_run), None)
    if named or not (name := visit.place["sweep"] or runs[0].sweep):
        run = named or runs[0]
        _show_run(visit, snapshot.keep(("load", run.name), lambda: run_result(source, run)))
    elif sweep := snapshot.keep(("sweep", name), lambda: stored_sweep(source, name, runs)):
        _show_sweep(visit, sweep)
    else:
        raise TailgateError(f"there is no sweep {name!r}")
    groups: dict[str, list[LoadRun]] = {}
    for run in runs:
        groups.setdefault(run.sweep or run.name, []).append(run)
    listed = list(groups.values())[:_MOST_LISTED]
    draw(
        heading("Runs and sweeps", "Newest first. None of them counts as real traffic."),
        drawing.runs_table(listed, partial(_href, visit.place, whole=True)),
    )


def _to(place: Place, page: str, **parameters: str | None) -> str:
    """A run is taken whole, so the window and filters for real traffic stay behind."""
    return place.to(page, **dict.fromkeys(set(SHARED) - {"live"}) | parameters)


def _href(place: Place, run: LoadRun, whole: bool = False) -> str | None:
    if whole and run.sweep:
        return _to(place, "load", sweep=run.sweep)
    return None if run.distortion else _to(place, "load", run=run.name)


def _show_sweep(visit: Visit, sweep: Sweep) -> None:
    place, first = visit.place, sweep.results[0]
    href, run = partial(_href, place), first.run
    draw(
        tag("div.title", tag("h1", sweep.headline().rstrip(".")), simulated_chip(run.simulated)),
        muted(f"Sweep {sweep.name} · {run.action} · {run.target}"),
        (notice(reworded(remark)) for remark in sweep.remarks()),
    )
    if measured := [result for result in sweep.results if result.latency]:
        charts = (
            ("Latency", "With its 95% interval, dotted if unbounded.", drawing.latency_by_rate),
            ("Goodput", "Requests that succeeded within the budget.", drawing.goodput_by_rate),
        )
        for (title, how, build), column in zip(charts, st.columns(2, gap="large"), strict=True):
            with column:
                show_panel(place, Panel(lead(place, title, how, None), build(sweep, href)))
        draw(_steps(visit, measured, sweep.takeover_sentence()))
    draw(heading("Each rate"), drawing.rates_table(sweep, href))


def _steps(visit: Visit, results: list[RunResult], answer: str | None) -> Html:
    rank = percentile_key(results[0].percentile)
    words = lead(visit.place, "Where the time goes", f"Critical path near {rank}.", answer)
    if all(set(result.steps) <= {"other"} for result in results):
        return join(words, notice(_NO_STEPS))
    bars = {show_rate(result.run.rate): result.steps for result in results if result.steps}
    estimated = any(result.prefill_is_estimate for result in results)
    return join(words, stacked_means(bars, visit.snapshot.palette, estimated))


def _show_run(visit: Visit, result: RunResult) -> None:
    place, run = visit.place, result.run
    title = tag("h1", f"{run.action} at {show_rate(run.rate)}")
    draw(
        tag("div.title", title, drawing.result_chip(result), simulated_chip(run.simulated)),
        muted(f"Run {run.name} · {describe_run(run)}"),
        [muted(" · "), link(_href(place, run, True), "Its sweep")] if run.sweep else None,
        notice(f"{result.why[:1].upper()}{result.why[1:]}.") if result.why else None,
    )
    if not result.latency:
        return
    traffic = visit.snapshot.keep(
        ("load traffic", run.name), lambda: run_traffic(visit.snapshot.traffic.source, run)
    )
    pages = {"action": "Steps and distribution →", "requests": "Its requests →"}
    failures = ", ".join(f"{kind} × {count:,}" for kind, count in result.errors.items())
    own = action_status(traffic, run.action).own
    draw(
        figures(
            [
                ("Median", show_value(result.p50_ms)),
                (percentile_key(result.percentile), show_value(result.latency.value)),
                ("Sent", show_rate(result.sent_rate)),
                ("Goodput", show_rate(result.goodput)),
                ("Failed", show_value(result.error_rate, "rate")),
                ("Generator's lag at p99", show_value(run.lag_p99_ms)),
            ]
        ),
        tag(
            "div.aside",
            (link(_to(place, to, run=run.name, action=run.action), w) for to, w in pages.items()),
            muted(f"Failures: {failures}") if failures else None,
        ),
        [heading("Budgets"), own_budgets(own)] if own else None,
        _steps(visit, [result], None),
    )
    key = ("load history", run.name, place["live"])
    show_panel(place, visit.snapshot.keep(key, lambda: _history(place, traffic, run)))


def _history(place: Place, traffic: Traffic, run: LoadRun) -> Panel:
    how = "Timed from when each request was due. A steady climb is a growing backlog."
    words = lead(place, "Through the run", how, None)
    if (series := over_time(traffic, run.action, HEADLINE_PERCENTILES)) is None:
        return Panel(words)
    spec = history(series, Landmarks(traffic.budgets.ceilings(run.action, "duration")))
    del spec["params"]  # a run is shown whole, so there is no zoom
    return Panel(words, spec | {"height": 280})
