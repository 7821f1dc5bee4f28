"""What the runs of a sweep show together: the highest rate that holds, and what ends it."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from tailgate_analysis.load.results import RunResult, run_result, show_rate
from tailgate_analysis.selection import LoadRun, Source, load_runs
from tailgate_analysis.text import show_value
from tailgate_budgets.model import percentile_key

_NO_STEP = "other"


@dataclass(frozen=True)
class Sweep:
    name: str
    results: list[RunResult]  # by rising rate

    @property
    def holding(self) -> list[RunResult]:
        """A rate above one that failed does not count, however well it did."""
        below = list(takewhile(lambda each: each.verdict in ("ok", "unclear"), self.results))
        while below and not below[-1].seems_to_hold:
            below.pop()
        return below

    @property
    def highest(self) -> RunResult | None:
        return self.holding[-1] if self.holding else None

    @property
    def highest_settled(self) -> RunResult | None:
        return next((each for each in reversed(self.holding) if each.verdict == "ok"), None)

    @property
    def knee(self) -> RunResult | None:
        """The next rate above the highest, unless the generator could not measure it."""
        beyond = self.results[len(self.holding) :]
        return beyond[0] if beyond and beyond[0].verdict != "distorted" else None

    @property
    def failing(self) -> RunResult | None:
        return next((each for each in self.results if each.verdict == "breach"), self.knee)

    @property
    def takeover(self) -> tuple[str, float, float] | None:
        """The step that grew most, with its times at the lowest rate and where the budget fails."""
        if not (self.failing and self.failing.steps):
            return None
        before, after = self.results[0].steps, self.failing.steps
        step = max(after, key=lambda name: after[name] - before.get(name, 0))
        has_grown = after[step] - before.get(step, 0) > 0.1 * sum(after.values())
        if not has_grown or set(after) == {_NO_STEP}:
            return None
        return step, before.get(step, 0), after[step]

    def headline(self) -> str:
        highest, knee = self.highest, self.knee
        subject = "The budget" if self.results[0].has_budget else "The service"
        if highest is None and knee is None:
            return "No rate could be measured."
        if highest is None:
            assert knee
            return f"{subject} {_fails(knee)} even at {show_rate(knee.run.rate)}."
        holds = "seems to hold" if highest.verdict == "unclear" else highest.outcome_words
        held = (
            f"{subject} {holds} up to {show_rate(highest.run.rate)}, "
            f"with a goodput of {show_rate(highest.goodput)}"
        )
        return f"{held}, and {_fails(knee)} at {show_rate(knee.run.rate)}." if knee else f"{held}."

    def takeover_sentence(self) -> str | None:
        if not (self.failing and self.takeover):
            return None
        knee, (step, before, after) = self.failing, self.takeover
        return (
            f"At {show_rate(knee.run.rate)}, {step} has grown most: it is {show_value(after)} "
            f"({after / sum(knee.steps.values()):.0%}) of the {percentile_key(knee.percentile)}, "
            f"against {show_value(before)} at {show_rate(self.results[0].run.rate)}."
        )

    def remarks(self) -> list[str]:
        highest, knee, last = self.highest, self.knee, self.results[-1]
        remarks = []
        if unclear := [each for each in (highest, knee) if each and each.verdict == "unclear"]:
            rates = " and ".join(show_rate(each.run.rate) for each in unclear)
            settled = self.highest_settled
            is_news = settled and settled is not highest
            sure = (
                f"It is settled at {show_rate(settled.run.rate)}. " if settled and is_news else ""
            )
            remarks.append(
                f"{sure}At {rates} the requests were too few to be sure, so the observed values "
                "decide; a longer --duration would settle it."
            )
        if last.verdict == "distorted":
            remarks.append(f"At {show_rate(last.run.rate)} nothing is reported: {last.why}.")
        elif knee is None:
            remarks.append("No rate that was tried is too high, so the limit lies above them.")
        if not self.results[0].has_budget and self.results[0].latency:
            remarks.append(
                f"The action {last.run.action!r} has no budget, so only a growing backlog or "
                "failures count against a rate."
            )
        return remarks

    def as_row(self) -> dict[str, Any]:
        highest, settled, knee = self.highest, self.highest_settled, self.knee
        return {
            "sweep": self.name,
            "action": self.results[0].run.action,
            "summary": self.headline(),
            "highest_rate": highest and highest.run.rate,
            "goodput": highest and highest.goodput,
            "highest_settled_rate": settled and settled.run.rate,
            "knee_rate": knee and knee.run.rate,
            "takeover_step": self.takeover and self.takeover[0],
            "notes": self.remarks(),
            "runs": [each.as_row() for each in self.results],
        }


def as_sweep(name: str, results: Iterable[RunResult]) -> Sweep:
    return Sweep(name, sorted(results, key=lambda each: each.run.rate))


def stored_sweep(source: Source, name: str, runs: list[LoadRun] | None = None) -> Sweep | None:
    own = [run for run in runs or load_runs(source) if run.sweep == name]
    return as_sweep(name, (run_result(source, run) for run in own)) if own else None


def _fails(result: RunResult) -> str:
    if result.verdict == "unclear":
        return "seems to fail"
    return "fails" if result.has_budget else "does not keep up"
