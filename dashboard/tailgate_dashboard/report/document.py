"""The whole report. It has no script, and its policy forbids every request."""

from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.resources import files

from tailgate_analysis.change import Evidence, Finding, evidence_of_finding, why_none
from tailgate_analysis.explain import in_order
from tailgate_analysis.selection import Traffic
from tailgate_analysis.text import counted, show_moment
from tailgate_analysis.verdicts import conclusion, ranked_actions
from tailgate_dashboard import ui
from tailgate_dashboard.markup import STYLE, Content, Html, heading, muted, notice, tag
from tailgate_dashboard.report.action import action_section
from tailgate_dashboard.sections import opening

MOST_ON_BOARD = 50
MOST_SECTIONS = 20
MOST_BRIDGES = 10

_HEAD = Html(
    '<meta charset="utf-8">'
    '<meta http-equiv="Content-Security-Policy" '
    "content=\"default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; "
    "form-action 'none'\">"
    '<meta name="viewport" content="width=1100">'
)
_STYLE = Html(STYLE + files(__package__).joinpath("report.css").read_text("utf-8"))


def html_report(
    traffic: Traffic, findings: Sequence[Finding], budgets_error: str | None = None
) -> bytes:
    palette = ui.Palette(traffic.source.reader.step_names().values())
    ordered = ui.open_first(findings)
    proofs = [evidence_of_finding(traffic, finding) for finding in ordered[:MOST_BRIDGES]]
    title = conclusion(traffic)
    body = (
        _opening(traffic, title, budgets_error),
        _findings(traffic, ordered, proofs, palette),
        _actions(traffic, ordered, proofs, palette),
    )
    head = tag("head", _HEAD, tag("title", title, " · Tailgate"), tag("style", _STYLE))
    page = tag("html", head, tag("body", tag("main.tg", body)), lang="en")
    return f"<!doctype html>\n{page}\n".encode(errors="replace")


def _opening(traffic: Traffic, title: str, budgets_error: str | None) -> Html:
    chosen = traffic.selection
    narrowed = [
        chosen.action and muted(" · only ", chosen.action),
        chosen.where and tag("div", muted("Only requests where "), tag("code", chosen.where)),
    ]
    return tag(
        "header",
        tag("small", f"Tailgate latency report, written {show_moment(datetime.now(UTC))}"),
        opening(traffic.scope, title, traffic.notes, budgets_error, after_window=narrowed),
    )


def _findings(
    traffic: Traffic, findings: list[Finding], proofs: list[Evidence], palette: ui.Palette
) -> Content:
    if not findings:
        return tag("p", why_none(traffic)) if traffic.scope.requests else None
    return [
        (
            tag("section.proof", ui.card(e.comparison, palette), ui.proof(e, palette))
            for e in proofs
        ),
        tag("div.findings", (ui.card(finding, palette) for finding in findings[len(proofs) :])),
    ]


def _actions(
    traffic: Traffic, findings: list[Finding], proofs: list[Evidence], palette: ui.Palette
) -> Content:
    regressed = {finding.action for finding in findings}
    ranked = in_order(traffic, ranked_actions(traffic), "worst")
    ranked.sort(key=lambda each: each.verdict != "breach" and each.action not in regressed)
    if not ranked:
        return None
    listed = ranked[:MOST_ON_BOARD]
    detailed = [each for each in listed if traffic.count(each.action)][:MOST_SECTIONS]
    anchors = {each.action: f"action-{number}" for number, each in enumerate(detailed, 1)}
    links = {action: f"#{anchor}" for action, anchor in anchors.items()}
    left_out = len(traffic.action_names) - len(detailed)
    return [
        heading(
            "Every action", ui.BAR_KEY if traffic.budgets.lines else "There are no budgets yet."
        ),
        ui.board(traffic, listed, palette, links.get),
        (
            tag(
                "section.of-action",
                action_section(traffic, each, findings, proofs, palette),
                id=anchors[each.action],
            )
            for each in detailed
        ),
        notice(f"No section for {counted(left_out, 'more action')}; name one with `--action`.")
        if left_out
        else None,
    ]
