"""`GET /metrics`: the last evaluation and the collector's health, in Prometheus's base units."""

from collections import Counter
from collections.abc import Iterable, Iterator

from prometheus_client import Metric, generate_latest
from prometheus_client.openmetrics import exposition as openmetrics
from prometheus_client.registry import Collector
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from tailgate_analysis.alerting import Evaluation
from tailgate_analysis.verdicts import WORST_FIRST
from tailgate_budgets import Budget
from tailgate_server.monitor.alerter import Alerter
from tailgate_server.monitor.loop import Monitor

_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_WAIT_FOR_EVALUATION_S = 5
_BOUNDS = {
    "observed": "The value in the window",
    "low": "The lower end of its 95% interval",
    "high": "The upper end of its 95% interval",
    "target": "The budget's ceiling, or a score's floor",
}
_HEALTH = {
    "accepted": ("spans_accepted_total", "Spans stored"),
    "duplicate": ("spans_duplicate_total", "Spans sent again"),
    "set_aside": ("collector_set_aside_total", "Exports that could not be stored"),
    "lost": ("spans_lost_total", "Acknowledged spans that a damaged journal or log lost"),
    "incomplete": ("traces_incomplete", "Recent traces that lack a parent span"),
    "dropped_by_senders": ("spans_dropped_by_senders", "Spans that the SDK could not send"),
    "removed_spans": ("retention_removed_spans_total", "Spans removed"),
    "removed_requests": ("retention_removed_requests_total", "Requests removed"),
    "disk_used_bytes": ("disk_used_bytes", "The store's file and log"),
    "disk_free_bytes": ("disk_free_bytes", "Free on the store's disk"),
    "rebuilt": ("rebuild_progress_ratio", "The share done, while a rebuild is under way"),
}
_UNITS = {
    "ms": ("seconds", 1000),
    "rate": ("ratio", 1),
    "score": ("score", 1),
    "count": ("count", 1),
}

_Labels = dict[str, str]
_Samples = Iterable[tuple[_Labels, float | None]]


def route(monitor: Monitor) -> Route:
    def scrape(request: Request) -> Response:
        monitor.refresh(_WAIT_FOR_EVALUATION_S)
        if "application/openmetrics-text" in request.headers.get("accept", ""):  # has exemplars
            text = openmetrics.generate_latest(_Metrics(monitor))
            return Response(text, media_type=openmetrics.CONTENT_TYPE_LATEST)
        return Response(generate_latest(_Metrics(monitor)), media_type=_CONTENT_TYPE)

    return Route("/metrics", scrape)


class _Metrics(Collector):
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor

    def collect(self) -> Iterator[Metric]:
        monitor = self._monitor
        if evaluation := monitor.latest:
            yield from _budgets(evaluation)
            yield from _changes(evaluation)
        if monitor.alerter:
            yield from _alerts(monitor.alerter)
        yield from _evaluations(monitor)
        yield from _collector(monitor)
        yield from monitor.histograms.collect()


def _budgets(evaluation: Evaluation) -> Iterator[Metric]:
    rows = [(_labels(status.budget), status.as_row()) for status in evaluation.statuses]
    yield _family(
        "budget_verdict",
        "1 for the verdict that holds",
        ((at | {"verdict": v}, row["verdict"] == v) for at, row in rows for v in WORST_FIRST),
    )
    yield _family("budget_requests", "Requests judged", ((at, r["requests"]) for at, r in rows))
    for name, meaning in _BOUNDS.items():
        for unit, (suffix, scale) in _UNITS.items():
            known = ((at, r[name]) for at, r in rows if r["unit"] == unit and r[name] is not None)
            yield _family(f"budget_{name}_{suffix}", meaning, ((at, v / scale) for at, v in known))
    rates = {
        (burn.budget, ms): window.rate
        for burn in evaluation.burns
        for ms, window in ((burn.rule.long_ms, burn.long), (burn.rule.short_ms, burn.short))
    }
    yield _family(
        "budget_burn_rate",
        "The share of bad requests over the share allowed",
        ((_labels(line) | {"window": _window(ms)}, rate) for (line, ms), rate in rates.items()),
    )
    yield _family(
        "error_budget_spent_ratio",
        "The period's bad requests over those allowed",
        ((_labels(each.line), each.spent) for each in evaluation.error_budgets),
    )
    yield _single(
        "simulated", "1 if the window holds simulated requests", evaluation.scope.simulated
    )


def _changes(evaluation: Evaluation) -> Iterator[Metric]:
    open_ = [finding for finding in evaluation.findings if finding.recovered_at is None]
    counts = Counter(dict.fromkeys((status.budget.action for status in evaluation.statuses), 0))
    counts.update(finding.action for finding in open_)
    by_action = (({"action": action}, number) for action, number in counts.items())
    yield _family("regressions_open", "Regressions that have not recovered", by_action)
    rises = []
    for finding in open_:
        labels = {"action": finding.action, "id": finding.id, "release": finding.release or ""}
        root = finding.root_cause
        labels |= {"step": root.step if root else "", "cause": root.cause if root else ""}
        rises.append((labels, (finding.change_ms or 0) / 1000))
    yield _family("regression_change_seconds", "How much an open regression added", rises)


def _alerts(alerter: Alerter) -> Iterator[Metric]:
    firing = Counter((alert.action, alert.kind) for alert in alerter.state.open.values())
    by_kind = (({"action": action, "kind": kind}, n) for (action, kind), n in firing.items())
    yield _family("alerts_firing", "Open alerts, whether or not any is sent", by_kind)
    workers = [({"destination": name}, worker) for name, worker in alerter.workers.items()]
    yield _family(
        "alert_destination_up",
        "0 if a secret is missing or the last attempt failed",
        ((at, worker.problem is None) for at, worker in workers),
    )
    waiting = ((at, len(worker.waiting)) for at, worker in workers)
    yield _family("alert_messages_waiting", "Messages not yet accepted", waiting)
    attempts = ((at | {"result": r}, n) for at, c in workers for r, n in c.counts.items())
    yield _family("alert_deliveries_total", "Attempts since the server started", attempts)


def _evaluations(monitor: Monitor) -> Iterator[Metric]:
    evaluation = monitor.latest
    yield _single(
        "monitor_up",
        "1 if the last evaluation was complete",
        bool(evaluation) and not monitor.problems,
    )
    yield _single(
        "monitor_looks_total", "Evaluations since the server started", monitor.evaluations
    )
    yield _single(
        "monitor_look_duration_seconds", "Of the last evaluation", monitor.last_duration_s
    )
    at = evaluation.time.timestamp() if evaluation else None
    yield _single("monitor_look_timestamp_seconds", "When the figures were taken", at)


def _collector(monitor: Monitor) -> Iterator[Metric]:
    health = monitor.ingest.health()
    yield _single(
        "collector_up", "1 if spans are being accepted", health["status"] != "unavailable"
    )
    left = (({"job": job}, n["of"] - n["done"]) for job, n in health.get("jobs", {}).items())
    yield _family("lake_tasks_waiting", "Of each job that is under way in a lake", left)
    yield _single("collector_waiting_spans", "Not yet stored", health["waiting_spans"])
    yield _single("collector_lag_seconds", "The age of the oldest waiting span", health["lag_s"])
    for key, (name, meaning) in _HEALTH.items():
        yield _single(name, meaning, health.get(key))
    refused = (({"reason": why}, n) for why, n in health.get("refused_because", {}).items())
    yield _family("spans_refused_total", "Spans refused", refused)


def _labels(budget: Budget) -> _Labels:
    rank = "" if budget.percentile is None else f"{budget.percentile:.10g}"
    step = budget.step or ""
    labels = {"action": budget.action, "step": step, "metric": budget.public_metric}
    return labels | {"percentile": rank} | ({"segment": budget.segment} if budget.segment else {})


def _window(ms: float) -> str:
    units = (("h", 3_600_000), ("m", 60_000), ("s", 1000))
    return next((f"{ms // size:.0f}{unit}" for unit, size in units if ms % size == 0), f"{ms:g}ms")


def _single(name: str, meaning: str, value: float | None) -> Metric:
    return _family(name, meaning, [({}, value)])


def _family(name: str, meaning: str, samples: _Samples) -> Metric:
    name = f"tailgate_{name}"
    kind = "counter" if name.endswith("_total") else "gauge"
    family = Metric(name.removesuffix("_total"), meaning, kind)
    for labels, value in samples:
        if value is not None:
            family.add_sample(name, labels, float(value))
    return family
