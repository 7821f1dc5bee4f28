"""Turns verdicts into the answer to "may this ship?"."""

from dataclasses import dataclass
from enum import IntEnum

from tailgate_analysis.traffic import Traffic
from tailgate_analysis.verdicts import Status
from tailgate_analysis.wording import counted
from tailgate_budgets import TailgateError


class Outcome(IntEnum):
    """The values are exit codes."""

    PASS = 0
    FAIL = 1
    UNCLEAR = 3


@dataclass(frozen=True)
class Gate:
    statuses: list[Status]
    breached: list[Status]
    unsettled: list[Status]

    @property
    def outcome(self) -> Outcome:
        if self.breached:
            return Outcome.FAIL
        return Outcome.UNCLEAR if self.unsettled else Outcome.PASS

    def summary(self) -> str:
        if self.breached:
            return f"Fail: {counted(len(self.breached), 'budget')} breached."
        if self.unsettled:
            return f"Cannot tell yet: {counted(len(self.unsettled), 'budget')} not settled."
        return "Pass: no budget is breached."


def check(traffic: Traffic, *, allow_unclear: bool = False) -> Gate:
    statuses = traffic.statuses()
    if not statuses:
        scope = f" for {traffic.selection.action!r}" if traffic.selection.action else ""
        raise TailgateError(
            f"there are no budgets to check{scope}; `tailgate init` proposes a budgets file"
        )
    with_own_budget = {status.budget.action for status in statuses if status.budget.step is None}

    def holds_up_gate(status: Status) -> bool:
        action = status.budget.action
        # Where an action has only step budgets, those must not pass on no evidence.
        if status.budget.step is not None and action in with_own_budget:
            return False
        if status.verdict == "no_data":
            return not traffic.options(action).optional
        is_excused = status.budget.step is not None or (allow_unclear and status.looks_within)
        return status.verdict == "unclear" and not is_excused

    return Gate(
        statuses,
        breached=[status for status in statuses if status.verdict == "breach"],
        unsettled=list(filter(holds_up_gate, statuses)),
    )
