"""When an alert begins and ends. Between the two lies a band in which nothing changes."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from tailgate_analysis.alerting import messages
from tailgate_analysis.alerting.evaluation import Evaluation
from tailgate_analysis.alerting.model import Alert, AlertState, Outcome
from tailgate_analysis.change import SAME_EVENT

_WITHDRAWN_AFTER = timedelta(minutes=15)
_MOST_REMEMBERED = 1000
_WHY_ENDED: dict[Outcome, str] = {
    "no_data": "its requests have stopped",
    "budget_changed": "its budget was changed or removed",
    "left_window": "its onset has left the window, and it breaks no budget",
    "withdrawn": "later requests did not bear it out",
}

_Reading = tuple[Alert, str]  # and "firing", "held" or an outcome


def advance(state: AlertState, evaluation: Evaluation) -> list[Alert]:
    """Bring `state` up to date with `evaluation`, and return the alerts that ended."""
    readings = {alert.key: (alert, phase) for alert, phase in _readings(state, evaluation)}
    ended = []
    for key, known in list(state.open.items()):
        if key in readings:
            state.missing_since.pop(key, None)
            current, phase = readings.pop(key)
        else:
            current, phase = known, _when_unseen(state, known, evaluation)
        alert = current.model_copy(update=_lasting(known))
        if phase == "firing":
            state.open[key] = alert
        elif phase == "held":
            state.open[key] = alert if _has_same_target(known, alert) else known
        else:
            ended.append(_ended(known, alert, phase, evaluation.time))
            _close(state, known, current)
    for key, (alert, phase) in readings.items():
        if phase == "firing" and key not in state.past_findings:
            state.open[key] = alert
    return ended


def _readings(state: AlertState, evaluation: Evaluation) -> Iterator[_Reading]:
    states = {"breach": "firing", "unclear": "held", "ok": "recovered", "no_data": "no_data"}
    for status in evaluation.statuses:
        yield messages.of_status(evaluation, status), states[status.verdict]
    for burn in evaluation.burns:
        quiet = "recovered" if burn.is_calm else "held" if burn.long.requests else "no_data"
        yield messages.of_burn(evaluation, burn), "firing" if burn.is_firing else quiet
    found = {finding.id for finding in evaluation.findings}
    lost = [a for a in state.open.values() if a.kind == "regression" and a.key not in found]
    for finding in evaluation.findings:
        is_old = (since := evaluation.scope.since) and finding.started_at < since
        is_old = is_old and finding.compared_with != "alongside"
        if is_old and not (finding.breaks_budget or finding.recovered_at):
            continue  # it stays open on the page, but is no reason to call anyone for ever
        alert = messages.of_finding(evaluation, finding)
        # A finding gets a new id when more requests put its onset down to another step.
        same = next((known for known in lost if _is_same_event(known, alert)), None)
        if same and alert.key not in state.open:
            lost.remove(same)
            alert = alert.model_copy(update={"key": same.key})
        yield alert, "recovered" if finding.recovered_at else "firing"


def _is_same_event(known: Alert, alert: Alert) -> bool:
    return known.action == alert.action and abs(known.started_at - alert.started_at) < SAME_EVENT


def _when_unseen(state: AlertState, known: Alert, evaluation: Evaluation) -> str:
    if (None if known.kind == "regression" else known.action) in evaluation.problems:
        return "held"
    if known.kind != "regression":
        return "budget_changed"
    if evaluation.scope.since and known.started_at < evaluation.scope.since:
        return "left_window"
    missing_for = evaluation.time - state.missing_since.setdefault(known.key, evaluation.time)
    return "withdrawn" if missing_for >= _WITHDRAWN_AFTER else "held"


def _has_same_target(known: Alert, alert: Alert) -> bool:
    return known.values.get("target") == alert.values.get("target")


def _lasting(known: Alert) -> dict[str, object]:
    return {"started_at": known.started_at, "fired_at": known.fired_at}


def _ended(known: Alert, alert: Alert, phase: str, now: datetime) -> Alert:
    if phase == "recovered" and not _has_same_target(known, alert):
        phase = "budget_changed"
    changes = {"outcome": phase, "ended_at": now, "step": known.step}
    if why := next((why for outcome, why in _WHY_ENDED.items() if outcome == phase), None):
        what = f"{known.kind.replace('_', '-')} alert on {messages.subject_of(known)}"
        changes["summary"] = f"The {what} has ended without a recovery: {why}."
    return alert.model_copy(update=changes | {"simulated": known.simulated or alert.simulated})


def _close(state: AlertState, known: Alert, current: Alert) -> None:
    del state.open[known.key]
    state.missing_since.pop(known.key, None)
    if known.kind == "regression":
        ids = sorted({known.key, current.values["finding"]})
        state.past_findings = [*state.past_findings, *ids][-_MOST_REMEMBERED:]
