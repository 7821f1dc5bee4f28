"""The messages that a destination is still due, with related alerts grouped."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from tailgate_analysis.alerting.model import Alert, AlertState, Message
from tailgate_budgets.model import TOKEN_METRICS, Destination

_RECENT = timedelta(hours=1)
_KINDS_IN_ORDER = ("regression", "breach", "burn_rate")


def notifications_for(
    destination: Destination, state: AlertState, ended: list[Alert], now: datetime
) -> list[Message]:
    """The messages to send, which `state` then counts as sent."""
    known = set(state.notified.get(destination.name, ()))
    wanted = [a for a in state.open.values() if destination.wants(a.kind, a.action)]
    notified = [alert for alert in wanted if alert.key in known]
    unnotified = [alert for alert in wanted if alert.key not in known]
    over = [alert for alert in ended if alert.key in known]
    # Alertmanager groups and inhibits by its own rules, so it gets everything.
    covers = [] if destination.type == "alertmanager" else notified + over
    fresh = [alert for alert in unnotified if not any(_covers(c, alert, now) for c in covers)]
    messages = []
    for alerts in _grouped(over):
        # No all-clear hides what is still wrong, even if it was suppressed until now.
        remaining = [alert for alert in wanted if alert.action == alerts[0].action]
        messages.append(Message(time=now, alerts=alerts, still_firing=remaining))
        notified += remaining
    messages += [Message(time=now, alerts=alerts) for alerts in _grouped(fresh)]
    state.notified[destination.name] = sorted({alert.key for alert in notified + fresh})
    return messages


def _covers(notified: Alert, alert: Alert, now: datetime) -> bool:
    """Whether `alert` would only repeat `notified`. A regression never does: it names a cause."""
    if alert.kind == "regression" or _topic(notified) != _topic(alert):
        return False
    if notified.segment not in (None, alert.segment):
        return False
    if notified.step_budget or not notified.over_budget:
        return alert.step_budget and alert.step == notified.step
    is_recent = now - notified.fired_at < _RECENT
    if alert.kind == "breach":
        return is_recent or notified.kind != "breach"
    return is_recent or notified.values.get("factor", 0) >= float(alert.values["factor"])


def _topic(alert: Alert) -> tuple[str, str]:
    is_time = alert.metric in ("duration", *TOKEN_METRICS)
    return alert.action, "time" if is_time else alert.metric


def _grouped(alerts: Iterable[Alert]) -> list[list[Alert]]:
    groups: dict[tuple[str, str], list[Alert]] = {}
    for alert in sorted(alerts, key=lambda a: (_KINDS_IN_ORDER.index(a.kind), a.step_budget)):
        groups.setdefault((alert.action, alert.status), []).append(alert)
    return list(groups.values())
