"""Who is sending, and how the collector is doing."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from tailgate_analysis.health import Problem, Sender, Senders, show_bytes
from tailgate_analysis.text import counted, show_age, show_moment, show_value
from tailgate_dashboard.drawing.markup import (
    Content,
    Html,
    figures,
    heading,
    join,
    muted,
    table,
    tag,
    with_code,
)
from tailgate_dashboard.drawing.verdicts import verdict_chip

_LATELY = timedelta(minutes=1)
_MOST_SENDERS = 50
_WHY_STRAYS = (
    "A request is an action, a root span, or a server or consumer span whose parent never "
    "arrived. These spans are under none, so no budget judges them. That is normal while their "
    "request is still running. Otherwise send their parent too, or pass on its context: in a "
    "thread, with `tailgate.carry`."
)


def arrivals_headline(seen: Senders, now: datetime) -> str:
    if active := seen.heard_since(now - _LATELY):
        return f"Spans are arriving from {counted(len(active), 'service')}"
    if not seen.senders:
        return "No spans have arrived yet"
    last = seen.senders[0]
    if last.arrived_at is None:
        return "No spans are arriving"
    how = "were imported" if last.imported else "came"
    return f"No spans are arriving; the last {how} {_ago(last.arrived_at, now)}"


def senders(seen: Senders, now: datetime) -> Html:
    if not seen.senders:
        words = "Each service appears here within seconds of its first span."
        sample = with_code("To look around first, run `tailgate demo`.")
        return join(heading("Services"), tag("div.panel.waiting", words, tag("small", sample)))
    active = seen.heard_since(now - _LATELY)
    columns = {"Service": "name", "Last arrival": "plain"}
    columns |= {"Spans": "number", "In no request": "number"}
    rows = (
        [
            tag("b", sender.service, title=sender.service),
            _last_arrival(sender, sender in active, now),
            f"{sender.spans:,}",
            tag("span.ink.unclear", f"{sender.strays:,}") if sender.strays else muted("0"),
        ]
        for sender in seen.senders[:_MOST_SENDERS]
    )
    more = len(seen.senders) - _MOST_SENDERS
    return join(
        heading("Services", f"In the latest {counted(seen.spans, 'span')}, whatever the filters."),
        table(columns, rows),
        tag("div.aside.muted", f"And {more:,} more.") if more > 0 else None,
        _strays(seen) if seen.strays else None,
    )


def health_headline(found: list[Problem]) -> str:
    if any(trouble.is_urgent for trouble in found):
        return "The collector needs attention now"
    if found:
        return f"The collector is keeping up, with {counted(len(found), 'thing')} to look at"
    return "The collector is healthy"


def health_report(health: Mapping[str, Any], found: list[Problem]) -> Html:
    def counts(labels: dict[str, str]) -> list[tuple[str, str]]:
        return [
            (label, "–" if health.get(key) is None else f"{health[key]:,}")
            for key, label in labels.items()
        ]

    rebuilt = health.get("rebuilt")
    present = [
        *counts({"waiting_spans": "Spans waiting"}),
        ("Longest wait", show_value(health["lag_s"] * 1000) if health["lag_s"] else "none"),
        *counts({"incomplete": "Incomplete traces"}),
        ("Store on disk", show_bytes(health["disk_used_bytes"])),
        ("Disk free", show_bytes(health["disk_free_bytes"])),
        ("Rebuilt for new rules", "" if rebuilt is None else f"{rebuilt:.0%}"),
    ]
    totals = {
        "accepted": "Spans received live",
        "duplicate": "Sent again, stored once",
        "refused": "Refused",
        "dropped_by_senders": "Dropped by senders",
        "set_aside": "Exports set aside",
        "removed_spans": "Spans expired",
        "removed_requests": "Requests expired",
    }
    return join(
        map(_trouble, found),
        heading("Now"),
        tag("div.panel", figures(present)),
        heading("Since the store was made"),
        tag("div.panel", figures(counts(totals))),
    )


def _trouble(trouble: Problem) -> Html:
    kind = "error" if trouble.is_urgent else "unclear"
    return tag(f"div.notice.{kind}", tag("b", trouble.what), tag("div", with_code(trouble.remedy)))


def _last_arrival(sender: Sender, is_active: bool, now: datetime) -> Content:
    if sender.arrived_at is None or sender.newest_span is None:
        return muted("before these")
    ago = _ago(sender.arrived_at, now)
    is_dated_otherwise = abs(sender.newest_span - sender.arrived_at) > timedelta(hours=1)
    return [
        verdict_chip("ok", ago) if is_active else f"imported {ago}" if sender.imported else ago,
        tag("small", f"dated {show_moment(sender.newest_span)}") if is_dated_otherwise else None,
    ]


def _strays(seen: Senders) -> Html:
    rows = (
        [tag("span", name, title=name), tag("span", service, title=service), f"{spans:,}"]
        for service, name, spans in seen.strays
    )
    return join(
        heading(f"{counted(seen.stray_spans, 'span')} in no request", "The commonest names."),
        table({"Span": "name", "Service": "name", "Spans": "number"}, rows),
        tag("small.after", with_code(_WHY_STRAYS)),
    )


def _ago(moment: datetime, now: datetime) -> str:
    seconds = max(round((now - moment).total_seconds()), 1)
    if seconds < 3600:
        return f"{seconds} s ago" if seconds < 60 else f"{seconds // 60} min ago"
    return f"{show_age(now - moment)} ago"
