"""The regressions that were found, and any two releases or ranges compared."""

from dataclasses import replace
from functools import partial

import streamlit as st

from tailgate_analysis import TailgateError
from tailgate_analysis.change import (
    Comparison,
    Evidence,
    Finding,
    around_onset,
    compare,
    daily_peaks,
    evidence_of_comparison,
    evidence_of_finding,
    live,
    other_findings,
    pair_of,
    sides,
    subject,
    usual_pair,
    why_none,
)
from tailgate_analysis.selection import Traffic
from tailgate_analysis.text import counted
from tailgate_dashboard import ui
from tailgate_dashboard.markup import Html, heading, join, link, muted, notice, tag
from tailgate_dashboard.shell import Url, Visit, controls, draw, draw_title, offer_report, reworded

_MOST_ACTIONS = 20
_MOST_IN_HISTORY = 30
_MOST_REQUESTS_UNASKED = 200_000
_METRICS = {"": "As budgeted", "duration": "Whole request", "ttft": "First token"}
_PERCENTILES = {"": "As budgeted"} | {rank: f"p{rank}" for rank in ("50", "90", "95", "99", "99.9")}
_NO_WINDOW = dict.fromkeys(("last", "since", "until", "wider", "release"))
_HOW = "Each side is a release, or a range that you type: 48h..24h, or 2026-01-31T14:00..now."


def show(visit: Visit) -> None:
    url = visit.url
    if url["baseline"] or url["candidate"] or url["view"] == "compare":
        back = tag("span.turn", link(url.to("regressions"), "← The findings"))
        simulated = ui.simulated_chip(visit.traffic.scope.simulated)
        draw(ui.page_title("Compare", simulated, back), muted(_HOW))
        _show_comparing(visit, was_asked=True)
    else:
        _show_findings(visit)


def _show_findings(visit: Visit) -> None:
    url, traffic = visit.url, visit.traffic
    findings = ui.open_first(visit.snapshot.findings)
    draw_title(visit, _title(traffic, findings))
    offer_report(visit)
    chosen = next((finding for finding in findings if finding.id == url["finding"]), None)
    if url["finding"] and not chosen:
        everything = link(url.but(**_NO_WINDOW | {"last": "all"}), "Search all data")
        words = "The finding that this link names is not in this selection."
        draw(notice(words, everything if url["last"] != "all" else None))
    peaks = [notice(peak.summary) for peak in visit.cached("peaks", lambda: daily_peaks(traffic))]
    if not findings:
        draw(peaks, _history(visit, findings))
        if traffic.scope.requests:
            draw(heading("Compare", _HOW))
            _show_comparing(visit, was_asked=False)
        return

    chosen = chosen or findings[0]
    others = [
        ui.card(finding, visit.palette, why=url.but(finding=finding.id))
        for finding in findings
        if finding is not chosen
    ]
    draw(
        others and ui.finding_tabs(findings, chosen, lambda finding: url.but(finding=finding.id)),
        visit.rendered(_finding, chosen),
        others and [heading("Other findings", "Open ones first."), tag("div.findings", others)],
        peaks,
        _history(visit, findings),
    )


def _history(visit: Visit, shown: list[Finding]) -> Html:
    def card(finding: Finding) -> Html:
        then = visit.url.zoom(finding.baseline_from, finding.candidate_until)
        href = visit.url.to("regressions", finding=finding.id, release=None, where=None, **then)
        return ui.card(finding, visit.palette, why=href)

    others = visit.cached("history", lambda: other_findings(visit.traffic, shown))
    if not others:
        return Html()
    title = heading("History", "Found at other times, or outside this selection.")
    return join(title, tag("div.findings", map(card, others[:_MOST_IN_HISTORY])))


def _title(traffic: Traffic, findings: list[Finding]) -> str:
    if count := len(live(findings)):
        return f"{counted(count, 'regression')} {'is' if count == 1 else 'are'} open"
    if findings:
        return f"No regression is open; {len(findings):,} recovered"
    return why_none(traffic).rstrip(".") if traffic.scope.requests else "No requests to search"


def _finding(visit: Visit, finding: Finding) -> Html:
    url, pair = visit.url, pair_of(finding)
    zoomed = url.zoom(*around_onset(finding)) | {"release": None}
    zoomed["metric"] = _unusual_metric(finding)
    both = _NO_WINDOW | {"baseline": pair.baseline, "candidate": pair.candidate}
    ways = {
        "The onset, over time →": url.to("action", action=finding.action, **zoomed),
        "Flame graph of the difference →": url.to("profile", action=finding.action, **both),
        "Compare releases or ranges →": url.to("regressions", view="compare"),
    }
    return _explained(visit, evidence_of_finding(visit.traffic, finding), ways)


def _show_comparing(visit: Visit, *, was_asked: bool) -> None:
    url, traffic = visit.url, visit.traffic
    action, baseline, candidate = url["action"], url["baseline"], url["candidate"]
    usual = None
    if not (baseline and candidate):
        usual = visit.cached(("usual pair", action), lambda: usual_pair(traffic, action))
    if usual:
        baseline, candidate = baseline or usual.baseline, candidate or usual.candidate
    _show_choices(visit, baseline, candidate)
    if not (baseline and candidate):
        draw(notice("There are no two releases or periods of traffic here yet to compare."))
        return
    url = Url(url.page, {**url.parameters, "baseline": baseline, "candidate": candidate})
    is_halves = ".." in baseline
    if usual and not was_asked and (is_halves or usual.requests > _MOST_REQUESTS_UNASKED):
        which = "The two halves of this traffic" if is_halves else "The last two releases"
        words = f"{which} have {counted(usual.requests, 'request')}."
        draw(notice(words, link(url.but(), "Compare them →"), kind="offer"))
        return
    visit = replace(visit, url=url)
    try:
        draw(visit.rendered(_compared, baseline, candidate))
    except TailgateError as error:  # the choices above stay, so that it can be mended there
        cause = reworded(str(error))
        draw(notice(f"These cannot be compared: {cause.rstrip('.')}.", kind="error"))


def _show_choices(visit: Visit, baseline: str | None, candidate: str | None) -> None:
    releases = visit.cached("releases", lambda: visit.traffic.source.reader.newest_first("release"))
    choose = partial(controls.choice, labelled=True)
    with st.container(horizontal=True):
        choose("Baseline", "baseline", releases, current=baseline, typed=True)
        choose("Candidate", "candidate", releases, current=candidate, typed=True)
        choose("Action", "action", visit.traffic.action_names, blank="All actions", width=220)
        choose("Measure", "metric", _METRICS, width=150)
        choose("Percentile", "percentile", _PERCENTILES, width=140)


def _compared(visit: Visit, baseline: str, candidate: str) -> Html:
    url = visit.url
    before, after, comparisons = visit.cached(
        ("comparisons", url.but(row=None)), lambda: _compare(visit, baseline, candidate)
    )
    shown = next((each for each in comparisons if subject(each) == url["row"]), comparisons[0])
    action = shown.action
    ways = {
        "The action →": url.to("action", action=action, metric=_unusual_metric(shown)),
        "Flame graph of the difference →": shown.change_ms is not None
        and url.to("profile", action=action, baseline=baseline, candidate=candidate),
    }
    notes = [reworded(note) for side in (before, after) for note in side.scope.caveats]
    is_narrowed = any(url[name] for name in ("last", "since", "until"))
    if is_narrowed and (before.scope.release or after.scope.release):
        notes.append(
            "A release is compared only within the chosen window; All data takes it whole."
        )
    if len({*before.action_names, *after.action_names}) > _MOST_ACTIONS:
        notes.append(f"These are the {_MOST_ACTIONS} busiest actions. Choose any other above.")
    evidence = evidence_of_comparison(before, after, shown)
    listed = ui.comparison_table(
        comparisons, shown, visit.palette, lambda each: url.but(row=subject(each))
    )
    return join(
        _explained(visit, evidence, {words: href for words, href in ways.items() if href}),
        [heading("Everything compared", "Worst first."), listed] if len(comparisons) > 1 else None,
        (notice(note) for note in dict.fromkeys(notes)),
    )


def _compare(
    visit: Visit, baseline: str, candidate: str
) -> tuple[Traffic, Traffic, list[Comparison]]:
    url, traffic = visit.url, visit.traffic
    rank = url.percentile()
    selection = replace(traffic.selection, action=url["action"])
    before, after = sides(traffic.source, selection, baseline, candidate)
    comparisons = compare(before, after, url["metric"], rank, _MOST_ACTIONS)
    for side in (before, after):
        side.forget_samples()
    return before, after, comparisons


def _explained(visit: Visit, evidence: Evidence, ways: dict[str, str]) -> Html:
    links = tag("span.ways", (link(href, words) for words, href in ways.items()))
    return join(
        ui.card(evidence.comparison, visit.palette),
        tag("div.heading.spread", tag("h2", "Step by step"), links),
        ui.proof(
            evidence, visit.palette, partial(visit.url.to_request, evidence.comparison.action)
        ),
    )


def _unusual_metric(comparison: Comparison) -> str | None:
    return None if comparison.metric == "duration" else comparison.metric
