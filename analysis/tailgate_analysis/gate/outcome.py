"""Turns verdicts and comparisons into the answer to "may this ship?"."""

from dataclasses import dataclass, field, replace
from enum import IntEnum

from tailgate_analysis.change import Comparison, compare, describe_left_out, left_out
from tailgate_analysis.gate.margins import ruled_out, why_open
from tailgate_analysis.gate.sides import Sides
from tailgate_analysis.selection import Traffic, find_run
from tailgate_analysis.stats import backlog_grows
from tailgate_analysis.text import counted
from tailgate_analysis.verdicts import Status, statuses_of
from tailgate_budgets import TailgateError


class Outcome(IntEnum):
    """The values are exit codes."""

    PASS = 0
    FAIL = 1
    UNCLEAR = 3


@dataclass(frozen=True)
class Gate:
    statuses: list[Status] = field(default_factory=list)
    unsettled: list[Status] = field(default_factory=list)
    comparisons: list[Comparison] = field(default_factory=list)
    unsettled_comparisons: list[Comparison] = field(default_factory=list)
    failure: str | None = None  # why it fails, whatever the figures
    obstacle: str | None = None  # why it cannot pass, whatever the figures
    left_out: int = 0  # actions that were not compared

    @property
    def breached(self) -> list[Status]:
        return [status for status in self.statuses if status.verdict == "breach"]

    @property
    def regressions(self) -> list[Comparison]:
        return [each for each in self.comparisons if each.verdict == "regression"]

    @property
    def outcome(self) -> Outcome:
        if self.failure or self.breached or self.regressions:
            return Outcome.FAIL
        is_open = self.obstacle or self.unsettled or self.unsettled_comparisons
        return Outcome.UNCLEAR if is_open else Outcome.PASS

    def summary(self) -> str:
        reasons: list[object]
        if self.outcome is Outcome.FAIL:
            opening = "Fail"
            reasons = [
                self.failure,
                self.breached and f"{counted(len(self.breached), 'budget')} breached",
                self.regressions and counted(len(self.regressions), "regression"),
            ]
        elif self.outcome is Outcome.UNCLEAR:
            opening = "Cannot tell yet"
            waiting = {"budget": len(self.unsettled), "comparison": len(self.unsettled_comparisons)}
            reasons = [f"{counted(n, noun)} not settled" for noun, n in waiting.items() if n]
            reasons.append(self.obstacle)
        else:
            opening = "Pass"
            reasons = [
                self.statuses and "no budget is breached",
                self.comparisons and "no regression was found",
            ]
        said = ", and ".join(str(reason) for reason in reasons if reason)
        sentence = f"{opening}: {said or 'there is no budget or baseline to judge by yet'}."
        bounds = ruled_out(self.comparisons) if self.outcome is Outcome.PASS else None
        rest = describe_left_out(self.left_out) if self.left_out else None
        return " ".join(filter(None, (sentence, bounds, rest)))


def check_budgets(
    traffic: Traffic, *, allow_unclear: bool = False, may_lack_budgets: bool = False
) -> Gate:
    statuses = statuses_of(traffic)
    if not statuses and may_lack_budgets:
        return Gate(obstacle=None if traffic.scope.requests else "the window has no requests")
    if not statuses:
        scope = f" for {traffic.selection.action!r}" if traffic.selection.action else ""
        raise TailgateError(
            f"there are no budgets to check{scope}; `tailgate init` proposes a budgets file, "
            "or compare with a --baseline"
        )
    with_own_budget = _with_own_budget(statuses)

    def holds_up_gate(status: Status) -> bool:
        action, segment = status.budget.action, status.budget.segment
        if status.budget.peers:  # a rare value of `per` may never have enough requests
            return False
        # Where an action has only step budgets, those must not pass on no evidence.
        if status.budget.step is not None and (action, segment) in with_own_budget:
            return False
        if status.verdict == "no_data":
            return not traffic.of_segment(segment).options(action).optional
        is_excused = status.budget.step is not None or (allow_unclear and status.looks_within)
        return status.verdict == "unclear" and not is_excused

    unsettled = list(filter(holds_up_gate, statuses))
    return Gate(statuses, unsettled=unsettled, failure=_overload(traffic))


def check_change(sides: Sides, *, allow_unclear: bool = False, pair_by: str | None = None) -> Gate:
    """The budgets, if there are any, and the candidate against its baseline."""
    gate = check_budgets(sides.judged, allow_unclear=allow_unclear, may_lack_budgets=True)
    with_own_budget = _with_own_budget(gate.statuses)
    comparisons, unsettled = [], []
    for each in compare(sides.baseline, sides.candidate, pair_by=pair_by):
        why = why_open(each, sides, (each.action, None) in with_own_budget, allow_unclear)
        comparisons.append(
            replace(each, notes=list(dict.fromkeys([*each.notes, why]))) if why else each
        )
        unsettled += comparisons[-1:] if why else []
    rest = left_out(sides.baseline, sides.candidate)
    return replace(gate, comparisons=comparisons, unsettled_comparisons=unsettled, left_out=rest)


def _overload(traffic: Traffic) -> str | None:
    """However its percentiles stand, a run whose queue kept growing was only too short to fail."""
    if (name := traffic.scope.load_run) is None:
        return None
    run = find_run(traffic.source, name)
    grows = backlog_grows(traffic.sample(run.action).duration, run.rate)
    return "the backlog kept growing" if grows or run.ending == "overload" else None


def _with_own_budget(statuses: list[Status]) -> set[tuple[str, str | None]]:
    lines = (status.budget for status in statuses)
    return {(line.action, line.segment) for line in lines if line.step is None}
