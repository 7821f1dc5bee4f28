"""What a destination has yet to hear, with one event told as one story."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from tailgate_analysis.alerting.model import Alert, Ledger, Message
from tailgate_budgets.model import TOKEN_METRICS, Destination

_RECENT = timedelta(hours=1)
_MOST_TELLING_FIRST = ("regression", "breach", "burn_rate")


def news_for(
    destination: Destination, ledger: Ledger, ended: list[Alert], now: datetime
) -> list[Message]:
    """The messages to send, which `ledger` then counts as told."""
    heard = set(ledger.told.get(destination.name, ()))
    wanted = [a for a in ledger.open.values() if destination.wants(a.kind, a.action)]
    told = [alert for alert in wanted if alert.key in heard]
    untold = [alert for alert in wanted if alert.key not in heard]
    over = [alert for alert in ended if alert.key in heard]
    # Alertmanager groups and inhibits by its own rules, so it hears of everything.
    covers = [] if destination.type == "alertmanager" else told + over
    fresh = [alert for alert in untold if not any(_covers(c, alert, now) for c in covers)]
    messages = []
    for alerts in _grouped(over):
        # No all-clear hides what is still wrong, even if it was passed over until now.
        remaining = [alert for alert in wanted if alert.action == alerts[0].action]
        messages.append(Message(time=now, alerts=alerts, still_firing=remaining))
        told += remaining
    messages += [Message(time=now, alerts=alerts) for alerts in _grouped(fresh)]
    ledger.told[destination.name] = sorted({alert.key for alert in told + fresh})
    return messages


def _covers(told: Alert, alert: Alert, now: datetime) -> bool:
    """Whether `alert` would only repeat `told`. A regression never does: it names a cause."""
    if alert.kind == "regression" or _story(told) != _story(alert):
        return False
    if told.step_budget or not told.over_budget:
        return alert.step_budget and alert.step == told.step
    is_recent = now - told.fired_at < _RECENT
    if alert.kind == "breach":
        return is_recent or told.kind != "breach"
    return is_recent or told.values.get("factor", 0) >= float(alert.values["factor"])


def _story(alert: Alert) -> tuple[str, str]:
    is_time = alert.metric in ("duration", *TOKEN_METRICS)
    return alert.action, "time" if is_time else alert.metric


def _grouped(alerts: Iterable[Alert]) -> list[list[Alert]]:
    groups: dict[tuple[str, str], list[Alert]] = {}
    for alert in sorted(alerts, key=lambda a: (_MOST_TELLING_FIRST.index(a.kind), a.step_budget)):
        groups.setdefault((alert.action, alert.status), []).append(alert)
    return list(groups.values())
