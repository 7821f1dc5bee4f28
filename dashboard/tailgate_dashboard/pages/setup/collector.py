"""Who is sending, and how the collector is doing."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any

from tailgate_analysis.health import Problem, Sender, Senders, show_bytes
from tailgate_analysis.text import counted, show_age, show_moment, show_value
from tailgate_dashboard import ui
from tailgate_dashboard.markup import Content, Html, heading, join, muted, tag, with_code

LATELY = timedelta(minutes=1)
_MOST_SENDERS = 50
_WHY_STRAYS = (
    "A request is an action, a root span, or a server or consumer span whose parent never "
    "arrived. These spans are under none, so no budget judges them. That is normal while their "
    "request is still running. Otherwise send their parent too, or pass on its context: in a "
    "thread, with `tailgate.carry`."
)


def arrivals_headline(seen: Senders, now: datetime) -> str:
    if active := seen.heard_since(now - LATELY):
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
        sample = with_code("To try it first, run `tailgate demo`.")
        return join(heading("Services"), tag("div.panel.waiting", words, tag("small", sample)))
    active = seen.heard_since(now - LATELY)
    rows: Iterable[ui.Cells] = (
        {
            "Service": ui.Cell("name", tag("b", each.service, title=each.service)),
            "Last arrival": ui.Cell("plain", _last_arrival(each, each in active, now)),
            "Spans": f"{each.spans:,}",
            "In no request": tag(
                "span.ink.unclear" if each.strays else "span.muted", f"{each.strays:,}"
            ),
        }
        for each in seen.senders[:_MOST_SENDERS]
    )
    more = len(seen.senders) - _MOST_SENDERS
    return join(
        heading("Services", f"In the latest {counted(seen.spans, 'span')}, whatever the filters."),
        ui.table(rows),
        ui.footnote(f"And {more:,} more.") if more > 0 else None,
        _strays(seen) if seen.strays else None,
    )


def health_headline(found: list[Problem]) -> str:
    if any(problem.is_urgent for problem in found):
        return "The collector needs attention now"
    if found:
        return f"The collector is keeping up, with {counted(len(found), 'thing')} to check"
    return "The collector is healthy"


def health_report(health: Mapping[str, Any], found: list[Problem]) -> Html:
    def count(key: str) -> str:
        return "–" if health.get(key) is None else f"{health[key]:,}"

    rebuilt, jobs = health.get("rebuilt"), health.get("jobs")  # which only a lake has
    present = {
        "Spans waiting": count("waiting_spans"),
        "Longest wait": show_value(health["lag_s"] * 1000) if health["lag_s"] else "none",
        "Incomplete traces": count("incomplete"),
        "Store on disk" if jobs is None else "Size of the lake": show_bytes(
            health["disk_used_bytes"]
        ),
        "Disk free": None if jobs is not None else show_bytes(health["disk_free_bytes"]),
        "Steps rebuilt": None if rebuilt is None else f"{rebuilt:.0%}",
        **{
            job.capitalize(): "{done:,} of {of:,} tasks".format(**n)
            for job, n in (jobs or {}).items()
        },
    }
    totals = {
        "Spans received live": count("accepted"),
        "Sent again, stored once": count("duplicate"),
        "Refused": count("refused"),
        "Dropped by senders": count("dropped_by_senders"),
        "Exports set aside": count("set_aside"),
        "Spans expired": count("removed_spans"),
        "Requests expired": count("removed_requests"),
    }
    return join(
        map(problem_notice, found),
        heading("Now"),
        tag("div.panel", ui.figures(present)),
        heading("Since the store was made"),
        tag("div.panel", ui.figures(totals)),
    )


def problem_notice(problem: Problem) -> Html:
    kind = "error" if problem.is_urgent else "unclear"
    return tag(f"div.notice.{kind}", tag("b", problem.what), tag("div", with_code(problem.remedy)))


def _last_arrival(sender: Sender, is_active: bool, now: datetime) -> Content:
    if sender.arrived_at is None or sender.newest_span is None:
        return muted("before these")
    ago = _ago(sender.arrived_at, now)
    is_dated_otherwise = abs(sender.newest_span - sender.arrived_at) > timedelta(hours=1)
    return [
        ui.verdict_chip("ok", ago) if is_active else f"imported {ago}" if sender.imported else ago,
        tag("small", f"dated {show_moment(sender.newest_span)}") if is_dated_otherwise else None,
    ]


def _strays(seen: Senders) -> Html:
    rows: Iterable[ui.Cells] = (
        {"Span": ui.name_cell(name), "Service": ui.name_cell(service), "Spans": f"{spans:,}"}
        for service, name, spans in seen.strays
    )
    return join(
        heading(f"{counted(seen.stray_spans, 'span')} in no request", "The commonest names."),
        ui.table(rows),
        tag("small.after", with_code(_WHY_STRAYS)),
    )


def _ago(moment: datetime, now: datetime) -> str:
    seconds = max(round((now - moment).total_seconds()), 1)
    if seconds < 3600:
        return f"{seconds} s ago" if seconds < 60 else f"{seconds // 60} min ago"
    return f"{show_age(now - moment)} ago"
