"""When an alert begins and ends. Between the two lies a band in which nothing changes."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from tailgate_analysis.alerting import messages as troubles
from tailgate_analysis.alerting.evaluation import Look
from tailgate_analysis.alerting.model import Alert, Ledger, Outcome

_WITHDRAWN_AFTER = timedelta(minutes=15)
_SAME_EVENT = timedelta(minutes=30)
_MOST_REMEMBERED = 1000
_WHY_ENDED: dict[Outcome, str] = {
    "no_data": "its requests have stopped",
    "budget_changed": "its budget was changed or removed",
    "left_window": "its onset has left the window, and the slower level is the new baseline",
    "withdrawn": "later requests did not bear it out",
}

_Reading = tuple[Alert, str]  # and "firing", "held" or an outcome


def advance(ledger: Ledger, look: Look) -> list[Alert]:
    """Bring `ledger` up to date with `look`, and return the alerts that ended."""
    readings = {alert.key: (alert, state) for alert, state in _readings(ledger, look)}
    ended = []
    for key, known in list(ledger.open.items()):
        if key in readings:
            ledger.missing_since.pop(key, None)
            current, state = readings.pop(key)
        else:
            current, state = known, _when_unseen(ledger, known, look)
        alert = current.model_copy(update=_lasting(known))
        if state == "firing":
            ledger.open[key] = alert
        elif state == "held":
            ledger.open[key] = alert if _has_same_target(known, alert) else known
        else:
            ended.append(_ended(known, alert, state, look.time))
            _close(ledger, known, current)
    for key, (alert, state) in readings.items():
        if state == "firing" and key not in ledger.past_findings:
            ledger.open[key] = alert
    return ended


def _readings(ledger: Ledger, look: Look) -> Iterator[_Reading]:
    states = {"breach": "firing", "unclear": "held", "ok": "recovered", "no_data": "no_data"}
    for status in look.statuses:
        yield troubles.of_status(look, status), states[status.verdict]
    for burn in look.burns:
        quiet = "recovered" if burn.is_calm else "held" if burn.long.requests else "no_data"
        yield troubles.of_burn(look, burn), "firing" if burn.is_firing else quiet
    found = {finding.id for finding in look.findings}
    lost = [a for a in ledger.open.values() if a.kind == "regression" and a.key not in found]
    for finding in look.findings:
        alert = troubles.of_finding(look, finding)
        # A finding gets a new id when more requests put its onset down to another step.
        same = next((known for known in lost if _is_same_event(known, alert)), None)
        if same and alert.key not in ledger.open:
            lost.remove(same)
            alert = alert.model_copy(update={"key": same.key})
        yield alert, "recovered" if finding.recovered_at else "firing"


def _is_same_event(known: Alert, alert: Alert) -> bool:
    return known.action == alert.action and abs(known.started_at - alert.started_at) < _SAME_EVENT


def _when_unseen(ledger: Ledger, known: Alert, look: Look) -> str:
    if (None if known.kind == "regression" else known.action) in look.problems:
        return "held"
    if known.kind != "regression":
        return "budget_changed"
    if look.scope.since and known.started_at < look.scope.since:
        return "left_window"
    missing_for = look.time - ledger.missing_since.setdefault(known.key, look.time)
    return "withdrawn" if missing_for >= _WITHDRAWN_AFTER else "held"


def _has_same_target(known: Alert, alert: Alert) -> bool:
    return known.values.get("target") == alert.values.get("target")


def _lasting(known: Alert) -> dict[str, object]:
    return {"started_at": known.started_at, "fired_at": known.fired_at}


def _ended(known: Alert, alert: Alert, state: str, now: datetime) -> Alert:
    if state == "recovered" and not _has_same_target(known, alert):
        state = "budget_changed"
    changes = {"outcome": state, "ended_at": now, "step": known.step}
    if why := next((why for outcome, why in _WHY_ENDED.items() if outcome == state), None):
        what = f"{known.kind.replace('_', '-')} alert on {troubles.subject_of(known)}"
        changes["summary"] = f"The {what} has ended without a recovery: {why}."
    return alert.model_copy(update=changes | {"simulated": known.simulated or alert.simulated})


def _close(ledger: Ledger, known: Alert, current: Alert) -> None:
    del ledger.open[known.key]
    ledger.missing_since.pop(known.key, None)
    if known.kind == "regression":
        ids = sorted({known.key, current.values["finding"]})
        ledger.past_findings = [*ledger.past_findings, *ids][-_MOST_REMEMBERED:]
