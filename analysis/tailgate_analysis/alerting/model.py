"""Alerts and the messages that carry them. Their fields are what a webhook receives."""

from datetime import datetime
from hashlib import sha256
from typing import Any, Literal

from pydantic import AliasChoices, BaseModel, ConfigDict, Field

from tailgate_budgets.model import AlertKind

Outcome = Literal["recovered", "no_data", "budget_changed", "left_window", "withdrawn"]


class Alert(BaseModel):
    """One episode of one problem."""

    model_config = ConfigDict(frozen=True)

    key: str  # the problem: a budget, a budget and a burn rule, or a finding's id
    kind: AlertKind
    action: str
    budget: str  # what is judged, such as `p95`
    metric: str
    segment: str | None = None
    step: str | None = None  # the step to look at first
    step_budget: bool = False
    over_budget: bool = True
    summary: str
    simulated: bool = False
    values: dict[str, Any] = Field(default_factory=dict)
    started_at: datetime
    fired_at: datetime
    ended_at: datetime | None = None
    outcome: Outcome | None = None

    @property
    def id(self) -> str:
        return digest(self.key, self.fired_at.isoformat())

    @property
    def status(self) -> str:
        """Only a recovery is `resolved`."""
        if self.outcome is None:
            return "firing"
        return "resolved" if self.outcome == "recovered" else "ended"


class Message(BaseModel):
    """Alerts of one action that all have one status: regressions, breaches, then burn rates."""

    time: datetime
    alerts: list[Alert]
    still_firing: list[Alert] = Field(default_factory=list)
    url: str | None = None

    @property
    def id(self) -> str:
        return digest(*(alert.id + alert.status for alert in self.alerts))


class AlertState(BaseModel):
    """What must outlast a restart."""

    open: dict[str, Alert] = Field(default_factory=dict)  # by key
    missing_since: dict[str, datetime] = Field(default_factory=dict)  # of regressions, by key
    past_findings: list[str] = Field(default_factory=list)
    # The open keys that each destination knows of. Stores of format 1 call it `told`.
    notified: dict[str, list[str]] = Field(
        default_factory=dict, validation_alias=AliasChoices("notified", "told")
    )


def digest(*parts: object) -> str:
    return sha256(ascii(parts).encode()).hexdigest()[:12]
