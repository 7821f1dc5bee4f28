"""Ranks actions by their verdicts."""

from dataclasses import dataclass

from tailgate_analysis.selection import Traffic
from tailgate_analysis.text import counted
from tailgate_analysis.verdicts.judging import WORST_FIRST, Status, Verdict
from tailgate_analysis.verdicts.statuses import statuses_of, worth_showing


@dataclass(frozen=True)
class ActionStatus:
    action: str
    own: list[Status]
    steps: list[Status]

    @property
    def steps_over(self) -> list[Status]:
        breaches = (status for status in self.steps if status.verdict == "breach")
        return sorted(breaches, key=lambda status: headroom(status) or 0)

    @property
    def only_below_floor(self) -> bool:
        """It is in breach, but over no ceiling."""
        breached = [status for status in self.own + self.steps if status.verdict == "breach"]
        return bool(breached) and all(status.budget.score for status in breached)

    @property
    def verdict(self) -> Verdict | None:
        """As in the gate, of a step or a value of `per` only a breach counts."""
        deciding = self.own + self.steps_over if self.own else self.steps
        deciding = [each for each in deciding if not each.budget.peers or each.verdict == "breach"]
        return min((status.verdict for status in deciding), key=WORST_FIRST.index, default=None)


def action_status(traffic: Traffic, action: str) -> ActionStatus:
    statuses = worth_showing(statuses_of(traffic, action))
    return ActionStatus(
        action,
        [status for status in statuses if status.budget.step is None],
        [status for status in statuses if status.budget.step is not None],
    )


def ranked_actions(traffic: Traffic) -> list[ActionStatus]:
    """Every action with a budget, worst first; then the others, busiest first."""
    names = dict.fromkeys([*traffic.action_names, *(line.action for line in traffic.budgets.lines)])
    chosen = (name for name in names if traffic.selection.action in (None, name))
    return sorted((action_status(traffic, name) for name in chosen), key=_rank)


def conclusion(traffic: Traffic) -> str:
    return headline(ranked_actions(traffic)) if traffic.scope.requests else "No requests to show"


def headline(ranked: list[ActionStatus]) -> str:
    judged = [each.verdict for each in ranked if each.verdict]
    if not judged:
        return "Where the time goes"
    floors = [each.only_below_floor for each in ranked if each.verdict == "breach"]
    fault = "over budget"
    if all(floors):
        fault = "below a quality floor"
    elif any(floors):
        fault = "over budget or below a quality floor"
    for verdict, one, many in (
        ("breach", f"is {fault}", f"are {fault}"),
        ("unclear", "cannot be judged yet", "cannot be judged yet"),
        ("no_data", "has no data", "have no data"),
    ):
        if count := sum(found == verdict for found in judged):
            return f"{count} of {counted(len(judged), 'action')} {one if count == 1 else many}"
    return "Every action is within budget"


def headroom(status: Status) -> float | None:
    """How far the observed value is below its ceiling or above its floor; else negative."""
    return None if status.observed is None else status.budget.room(status.observed)


def _rank(ranked: ActionStatus) -> tuple[int, float]:
    if ranked.verdict is None:
        return len(WORST_FIRST), 0
    spare = (
        room / abs(status.budget.target)
        for status in ranked.own or ranked.steps
        if status.budget.target and (room := headroom(status)) is not None
    )
    return WORST_FIRST.index(ranked.verdict), min(spare, default=1)
