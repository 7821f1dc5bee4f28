"""A message in the shape that each type of destination takes."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from html import escape
from typing import Any

from tailgate_analysis.alerting import Alert, Message
from tailgate_budgets.model import DestinationType

_HEADINGS = {"firing": "Firing", "resolved": "Resolved", "ended": "No longer alerting"}
_ALERT_NAMES = {
    "breach": "TailgateBreach",
    "regression": "TailgateRegression",
    "burn_rate": "TailgateBurnRate",
}
_LAPSES_AFTER = timedelta(minutes=5)
_MOST_LINES = 8
_LONGEST_LINE = 600


def _webhook(message: Message) -> dict[str, Any]:
    first = message.alerts[0]
    return {
        "version": 1,
        "id": message.id,
        "time": message.time,
        "status": first.status,
        "kind": first.kind,
        "action": first.action,
        "step": first.step,
        "summary": _sentence(first),
        "simulated": first.simulated,
        "url": message.url,
        "alerts": [_as_json(alert) for alert in message.alerts],
        "still_firing": [_as_json(alert) for alert in message.still_firing],
    }


def _as_json(alert: Alert) -> dict[str, Any]:
    return {"id": alert.id, "status": alert.status} | alert.model_dump(exclude={"key"})


def _slack(message: Message) -> dict[str, Any]:
    """Plain-text blocks, in which no name can become a mention, a link or markup."""
    first, *others = message.alerts
    lines = [f"{_HEADINGS[first.status]}: {_sentence(first)}"]
    lines += [alert.summary for alert in others[:_MOST_LINES]]
    lines += [f"Still firing: {alert.summary}" for alert in message.still_firing[:_MOST_LINES]]
    if hidden := len(others[_MOST_LINES:] + message.still_firing[_MOST_LINES:]):
        lines.append(f"And {hidden} more.")
    lines = [escape(line[:_LONGEST_LINE], quote=False) for line in lines]
    texts: list[dict[str, Any]] = [
        {"type": "plain_text", "text": line, "emoji": False} for line in lines
    ]
    if message.url:
        link = f"<{escape(message.url, quote=False)}|Open the dashboard>"
        texts.append({"type": "mrkdwn", "text": link, "verbatim": True})
    blocks = [{"type": "section", "text": text} for text in texts]
    return {"text": lines[0], "mrkdwn": False, "blocks": blocks}


def _alertmanager(message: Message) -> list[dict[str, Any]]:
    return [
        {
            "labels": _labels(alert),
            "annotations": _present(
                summary=_sentence(alert), step=alert.step, outcome=alert.outcome
            ),
            "startsAt": alert.started_at,
            "endsAt": alert.ended_at or datetime.now(UTC) + _LAPSES_AFTER,
        }
        | _present(generatorURL=message.url)
        for alert in message.alerts
    ]


def _labels(alert: Alert) -> dict[str, str]:
    """An alert's identity there, so nothing that changes while it fires."""
    return _present(
        alertname=_ALERT_NAMES[alert.kind],
        action=alert.action,
        budget=None if alert.kind == "regression" else alert.budget,
        step=alert.step if alert.step_budget else None,
        tailgate_id=alert.id,
    )


def _present(**fields: str | None) -> dict[str, str]:
    return {name: value for name, value in fields.items() if value}


def _sentence(alert: Alert) -> str:
    return f"[Simulated data] {alert.summary}" if alert.simulated else alert.summary


PAYLOADS: dict[DestinationType, Callable[[Message], object]] = {
    "webhook": _webhook,
    "slack": _slack,
    "alertmanager": _alertmanager,
}
