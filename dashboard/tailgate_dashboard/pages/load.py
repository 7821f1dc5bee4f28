"""Load runs: the highest rate that a sweep held, and how one run went."""

from functools import partial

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
from tailgate_analysis.text import counted, show_interval, show_moment, show_value
from tailgate_analysis.verdicts import action_status
from tailgate_budgets.model import percentile_key
from tailgate_dashboard import charts, ui
from tailgate_dashboard.markup import Html, heading, link, muted, notice, tag
from tailgate_dashboard.shell import SHARED, Panel, Url, Visit, draw, reworded, show_panels

_MOST_LISTED = 50
_WAYS_IN = {
    "One rate": "tailgate load http://127.0.0.1:8000/chat --action chat --rate 5 --body '{...}'",
    "A sweep over rates": "tailgate load http://127.0.0.1:8000/chat --action chat --sweep 1..64",
    "A Python function": "tailgate load my_app:answer --rate 5 --bodies questions.jsonl",
}
_NO_STEPS = "No steps are known. To see them, have the service send spans to this server."


def show(visit: Visit) -> None:
    source = visit.traffic.source
    runs = visit.cached("load runs", lambda: load_runs(source))
    if not runs:
        draw(
            ui.page_title("No load runs yet"),
            heading("Make one", "A budget measured on an idle system says nothing."),
            ui.commands("To try", "Run", _WAYS_IN),
        )
        return
    named = next((run for run in runs if run.name == visit.traffic.scope.load_run), None)
    if named or not (name := visit.url["sweep"] or runs[0].sweep):
        run = named or runs[0]
        _show_run(visit, visit.cached(("load", run.name), lambda: run_result(source, run)))
    elif sweep := visit.cached(("sweep", name), lambda: stored_sweep(source, name, runs)):
        _show_sweep(visit, sweep)
    else:
        raise TailgateError(f"there is no sweep {name!r}")
    groups: dict[str, list[LoadRun]] = {}
    for run in runs:
        groups.setdefault(run.sweep or run.name, []).append(run)
    listed = list(groups.values())[:_MOST_LISTED]
    draw(
        heading("Runs and sweeps", "Newest first. None of them counts as real traffic."),
        ui.table(_run_row(visit.url, runs) for runs in listed),
    )


def _to(url: Url, page: str, **parameters: str | None) -> str:
    """A run is taken whole, so the window and filters for real traffic stay behind."""
    return url.to(page, **dict.fromkeys(set(SHARED) - {"live"}) | parameters)


def _href(url: Url, run: LoadRun, whole: bool = False) -> str | None:
    if whole and run.sweep:
        return _to(url, "load", sweep=run.sweep)
    return None if run.distortion else _to(url, "load", run=run.name)


def _show_sweep(visit: Visit, sweep: Sweep) -> None:
    run = sweep.results[0].run
    draw(
        ui.page_title(sweep.headline().rstrip("."), ui.simulated_chip(run.simulated)),
        muted(f"Sweep {sweep.name} · {run.action} · {run.target}"),
        (notice(reworded(remark)) for remark in sweep.remarks()),
    )
    if measured := [result for result in sweep.results if result.latency]:
        show_panels(visit.url, *visit.rendered(_sweep_charts, sweep))
        show_panels(visit.url, _steps(visit, measured, sweep.takeover_sentence()))
    draw(heading("Each rate"), ui.table(_rate_row(visit.url, result) for result in sweep.results))


def _sweep_charts(visit: Visit, sweep: Sweep) -> list[Panel]:
    href = partial(_href, visit.url)
    latency, goodput = charts.latency_chart(sweep, href), charts.goodput_chart(sweep, href)
    return [
        Panel("Latency", "With its 95% interval, dotted if unbounded.", chart=latency),
        Panel("Goodput", "Requests that succeeded within the budget.", chart=goodput),
    ]


def _steps(visit: Visit, results: list[RunResult], answer: str | None) -> Panel:
    if all(set(result.steps) <= {"other"} for result in results):
        body = notice(_NO_STEPS)
    else:
        bars = {show_rate(result.run.rate): result.steps for result in results if result.steps}
        body = ui.stacked_means(
            bars, visit.palette, any(each.prefill_is_estimate for each in results)
        )
    how = f"Critical path near {percentile_key(results[0].percentile)}."
    return Panel("Where the time goes", how, answer, body=body)


def _show_run(visit: Visit, result: RunResult) -> None:
    url, run = visit.url, result.run
    title = f"{run.action} at {show_rate(run.rate)}"
    draw(
        ui.page_title(title, _result_chip(result), ui.simulated_chip(run.simulated)),
        muted(f"Run {run.name} · {describe_run(run)}"),
        [muted(" · "), link(_href(url, run, True), "Its sweep")] if run.sweep else None,
        notice(ui.as_sentence(result.why)) if result.why else None,
    )
    if not result.latency:
        return
    traffic = visit.cached(("run", run.name), lambda: run_traffic(visit.traffic.source, run))
    shown = {
        "Median": show_value(result.p50_ms),
        percentile_key(result.percentile): show_value(result.latency.value),
        "Sent": show_rate(result.sent_rate),
        "Goodput": show_rate(result.goodput),
        "Failed": show_value(result.error_rate, "rate"),
        "Generator's lag at p99": show_value(run.lag_p99_ms),
        "Clock": run.clock.capitalize(),
    }
    pages = {"action": "Steps and distribution →", "requests": "Its requests →"}
    links = (link(_to(url, to, run=run.name, action=run.action), w) for to, w in pages.items())
    failures = ", ".join(f"{kind} × {count:,}" for kind, count in result.errors.items())
    own = action_status(traffic, run.action).own
    draw(
        ui.figures(shown),
        tag("div.aside", links, muted(f"Failures: {failures}") if failures else None),
        [heading("Budgets"), ui.own_budgets(own)] if own else None,
    )
    show_panels(url, _steps(visit, [result], None))
    show_panels(url, visit.rendered(_history, traffic, run.action))


def _history(visit: Visit, traffic: Traffic, action: str) -> Panel:
    series = over_time(traffic, action, HEADLINE_PERCENTILES)
    chart = charts.history_chart(
        series, charts.Annotations(traffic, action, "duration"), height=280
    )
    how = "Timed from when each request was due. A steady climb is a growing backlog."
    return Panel("Through the run", how, chart=chart)


def _result_chip(result: RunResult) -> Html:
    verdict = "no_data" if result.verdict == "distorted" else result.verdict
    return ui.verdict_chip(verdict, result.outcome_words.capitalize())


def _rate_row(url: Url, result: RunResult) -> ui.Cells:
    tail = result.latency
    return {
        "Rate": link(_href(url, result.run), show_rate(result.run.rate)),
        "Verdict": ui.Cell("plain", _result_chip(result)),
        "Requests": f"{result.run.requests:,}",
        "Goodput": show_rate(result.goodput),
        "Failed": show_value(result.error_rate, "rate"),
        percentile_key(result.percentile): tag("b", show_value(tail.value)) if tail else "–",
        "95% interval": show_interval(tail.low, tail.high) if tail else "–",
        "Why": ui.Cell("plain", muted(result.why)),
    }


def _run_row(url: Url, runs: list[LoadRun]) -> ui.Cells:
    """Of one run, or of a sweep's."""
    first, rates = runs[0], sorted(run.rate for run in runs)
    span = " to ".join(dict.fromkeys(map(show_rate, (rates[0], rates[-1]))))
    count = muted(f" · {counted(len(runs), 'rate')}") if first.sweep else None
    refused = first.distortion and not first.sweep
    return {
        "Name": ui.Cell("name", link(_href(url, first, whole=True), first.sweep or first.name)),
        "Began": ui.Cell("plain", show_moment(min(run.started_at for run in runs))),
        "Action": ui.Cell("name", first.action),
        "Rate": ui.Cell("plain", [span, count]),
        "Requests": f"{sum(run.requests for run in runs):,}",
        "Target": ui.Cell(
            "plain", muted(f"Not reported: {first.distortion}" if refused else first.target)
        ),
    }
