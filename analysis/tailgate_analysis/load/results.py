"""What one load run showed: whether the budget held at its rate, and its goodput."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from tailgate import attributes as names
from tailgate_analysis.explain import breakdown
from tailgate_analysis.frontier import assumed_errors, judge_errors
from tailgate_analysis.selection import LoadRun, Sample, Selection, Source, Traffic, joined_requests
from tailgate_analysis.stats import (
    Distribution,
    Estimate,
    backlog_grows,
    percentile,
    percentile_estimate,
)
from tailgate_analysis.text import counted, listed, show_value
from tailgate_analysis.verdicts import Status, mostly_failed, statuses_of
from tailgate_budgets.model import DEFAULT_PERCENTILE, percentile_key
from tailgate_sql.read import attribute

RunVerdict = Literal["ok", "unclear", "breach", "distorted"]

ENDINGS = {
    "settled": "the interval was narrow enough",
    "duration": "the time was up",
    "requests": "it had sent all its requests",
    "arrivals": "the recorded arrivals ran out",
    "overload": "the backlog kept growing",
    "interrupted": "it was interrupted",
}


@dataclass(frozen=True)
class RunResult:
    """Of a distorted run, it holds no figure."""

    run: LoadRun
    verdict: RunVerdict
    why: str
    seems_to_hold: bool = False  # it holds, or is unclear with every observed value within budget
    percentile: float = DEFAULT_PERCENTILE
    latency: Estimate | None = None  # at that percentile
    ceiling_ms: float | None = None
    p50_ms: float | None = None
    p99_ms: float | None = None
    ttft_ms: float | None = None  # at that percentile
    sent_rate: float | None = None  # these three are requests a second
    throughput: float | None = None
    goodput: float | None = None
    error_rate: float | None = None
    errors: dict[str, int] = field(default_factory=dict)
    backlog_grows: bool = False
    joined: int = 0  # requests whose server sent spans
    steps: dict[str, float] = field(default_factory=dict)  # the breakdown at that percentile
    prefill_is_estimate: bool = False
    statuses: list[Status] = field(default_factory=list)

    @property
    def has_budget(self) -> bool:
        return bool(_deciding(self.statuses))

    @property
    def outcome_words(self) -> str:
        """The verdict in a word or two."""
        if self.verdict == "unclear":
            return "looks within" if self.seems_to_hold else "looks over"
        words = {"ok": "holds" if self.has_budget else "keeps up", "breach": "fails"}
        return words.get(self.verdict, self.verdict)

    def line(self) -> str:
        seen = (
            self.latency and f"{percentile_key(self.percentile)} {show_value(self.latency.value)}"
        )
        parts = (f"{show_rate(self.run.rate)}: {self.outcome_words}", seen, self.why)
        return " · ".join(part for part in parts if part)

    def as_row(self) -> dict[str, Any]:
        hidden = ("run", "latency", "statuses", "prefill_is_estimate")
        latency = self.latency
        return {
            **vars(self.run),
            **{name: value for name, value in vars(self).items() if name not in hidden},
            "observed_ms": latency and latency.value,
            "low_ms": latency and latency.low,
            "high_ms": latency and latency.high,
            "budgets": [status.as_row() for status in self.statuses],
        }


def show_rate(rate: float | None) -> str:
    if rate is None:
        return "–"
    return f"{rate:,.0f}/s" if rate >= 99.95 else f"{rate:.3g}/s"


def describe_run(run: LoadRun) -> str:
    arrivals = {"poisson": "Poisson"}.get(run.arrivals, run.arrivals)
    return (
        f"{counted(run.requests, 'request')} in {show_value(run.seconds * 1000)}, "
        f"{arrivals} arrivals at {show_rate(run.rate)}, to {run.target}"
    )


def describe_clock(*runs: LoadRun) -> str:
    clocks = {run.clock for run in runs}
    words = {"kernel": "the kernel's clock", "user": "the generator's own clock"}
    mixed = "the kernel's clock for some requests, and the generator's own for the others"
    return words.get(clocks.pop(), mixed) if len(clocks) == 1 else mixed


def run_traffic(source: Source, run: LoadRun) -> Traffic:
    return Traffic(source, Selection(load_run=run.name))


def run_result(source: Source, run: LoadRun) -> RunResult:
    if run.distortion:
        return RunResult(run, "distorted", run.distortion)
    traffic, action = run_traffic(source, run), run.action
    sample, statuses = traffic.sample(action), statuses_of(traffic, action)
    percent = traffic.budgets.main_percentile(action)
    grows = backlog_grows(sample.duration, run.rate) or run.ending == "overload"
    verdict, why, seems_to_hold = _judge(action, _deciding(statuses), sample, grows)
    sending_s = max(run.seconds, 1 / (run.rate or 1))
    # Answers to an overload go on coming after the last request was sent.
    answering_s = max(sending_s, float(np.ptp(sample.started_us / 1e6 + sample.duration / 1e3)))
    return RunResult(
        run,
        verdict,
        why,
        seems_to_hold,
        percentile=percent,
        latency=_latency(statuses, sample, percent),
        ceiling_ms=traffic.budgets.ceilings(action, "duration").get(percent),
        p50_ms=percentile(sample.duration, 50),
        p99_ms=percentile(sample.duration, 99),
        ttft_ms=percentile(sample.ttft, percent),
        sent_rate=len(sample) / sending_s,
        throughput=int(sample.succeeded.sum()) / answering_s,
        goodput=_good_requests(traffic, sample, action) / answering_s,
        error_rate=float(sample.failed.mean()),
        errors=_errors(traffic) if not sample.succeeded.all() else {},
        backlog_grows=grows,
        joined=joined_requests(source, run.name),
        steps=dict(breakdown(traffic, action, [percent]).select("step", "critical_ms").rows()),
        prefill_is_estimate=sample.prefill_is_estimate,
        statuses=statuses,
    )


def _deciding(statuses: list[Status]) -> list[Status]:
    """Users wait for the action. A step over its own budget costs them nothing by itself."""
    return [each for each in statuses if each.budget.step is None and each.verdict != "no_data"]


def _judge(
    action: str, own: list[Status], sample: Sample, grows: bool
) -> tuple[RunVerdict, str, bool]:
    def labels(verdict: str) -> list[str]:
        return [status.budget.label for status in own if status.verdict == verdict]

    errors, too_many = judge_errors(assumed_errors(action), sample, is_assumed=True), ""
    is_stated = any(each.budget.metric == "error_rate" and not each.budget.segment for each in own)
    if errors.verdict in ("breach", "unclear") and not is_stated:
        seen, most = (show_value(rate, "rate") for rate in (errors.observed, errors.budget.target))
        too_many = f"{seen} of requests failed; without `max_errors` the limit is {most}"
    if mostly_failed(sample):
        errors, too_many = replace(errors, verdict="breach"), "most requests failed"
    failures = (
        errors.verdict == "breach" and too_many,
        grows and "the backlog kept growing",
        labels("breach") and f"breached: {listed(labels('breach'))}",
    )
    if any(failures):
        return "breach", "; ".join(str(failure) for failure in failures if failure), False
    if too_many:
        return "unclear", f"{too_many}, but the requests are too few to be sure", False
    if unclear := [status for status in own if status.verdict == "unclear"]:
        why = f"too few requests to settle {listed(labels('unclear'))}"
        over = [status.budget.label for status in unclear if not status.looks_within]
        return "unclear", f"{listed(over)} as observed; {why}" if over else why, not over
    return "ok", "", True


def _latency(statuses: list[Status], sample: Sample, percent: float) -> Estimate:
    """The verdict's own interval where there is one, so that no two are shown."""
    for status in statuses:
        line, count = status.budget, status.requests
        is_it = (line.step, line.metric, line.percentile) == (None, "duration", percent)
        if is_it and status.observed is not None:
            return Estimate(status.observed, status.low, status.high, count, count)
    return percentile_estimate(Distribution(sample.duration), percent)


def _good_requests(traffic: Traffic, sample: Sample, action: str) -> int:
    good = sample.succeeded
    for metric in ("duration", "ttft", "time_per_token"):
        if ceilings := traffic.budgets.ceilings(action, metric):
            ceiling = ceilings.get(traffic.budgets.main_percentile(action, metric))
            good = good & ~(sample.metric(metric) > (ceiling or min(ceilings.values())))
    return int(good.sum())


def _errors(traffic: Traffic) -> dict[str, int]:
    failed = traffic.scope.filter.where(status="error")
    kinds = traffic.reader.commonest(failed, attribute(names.ERROR_TYPE), 10)
    rejected = traffic.scope.filter.where(rejected=True)
    kinds |= traffic.reader.commonest(rejected, attribute(names.HTTP_STATUS), 10)
    return {kind or "unknown": count for kind, count in kinds.items()}
