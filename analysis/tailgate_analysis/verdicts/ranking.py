"""Ranks actions by how their budgets stand."""

from dataclasses import dataclass

from tailgate_analysis.selection.traffic import Traffic
from tailgate_analysis.text.wording import counted
from tailgate_analysis.verdicts.judging import WORST_FIRST, Status, Verdict


@dataclass(frozen=True)
class Standing:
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
        return bool(breached) and all(status.budget.is_floor for status in breached)

    @property
    def verdict(self) -> Verdict | None:
        """As in the gate, a step's breach counts and its doubt does not. None without budgets."""
        deciding = self.own + self.steps_over if self.own else self.steps
        return min((status.verdict for status in deciding), key=WORST_FIRST.index, default=None)


def standing(traffic: Traffic, action: str) -> Standing:
    statuses = traffic.statuses(action)
    return Standing(
        action,
        [status for status in statuses if status.budget.step is None],
        [status for status in statuses if status.budget.step is not None],
    )


def standings(traffic: Traffic) -> list[Standing]:
    """Every action with a budget, worst first; then the others, busiest first."""
    names = dict.fromkeys([*traffic.action_names, *(line.action for line in traffic.budgets.lines)])
    chosen = (name for name in names if traffic.selection.action in (None, name))
    return sorted((standing(traffic, name) for name in chosen), key=_rank)


def conclusion(traffic: Traffic) -> str:
    return headline(standings(traffic)) if traffic.scope.requests else "No requests to show"


def headline(standings: list[Standing]) -> str:
    judged = [standing.verdict for standing in standings if standing.verdict]
    if not judged:
        return "Where the time goes"
    floors = [standing.only_below_floor for standing in standings if standing.verdict == "breach"]
    fault = "over budget" + " or below a quality floor" * any(floors)
    fault = "below a quality floor" if all(floors) else fault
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


def _rank(ranked: Standing) -> tuple[int, float]:
    if ranked.verdict is None:
        return len(WORST_FIRST), 0
    spare = (
        room / abs(status.budget.target)
        for status in ranked.own or ranked.steps
        if status.budget.target and (room := headroom(status)) is not None
    )
    return WORST_FIRST.index(ranked.verdict), min(spare, default=1)
