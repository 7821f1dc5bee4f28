"""The regressions that were found, and any two releases or ranges compared."""

from dataclasses import replace

import streamlit as st

from tailgate_analysis import TailgateError
from tailgate_analysis.change import (
    Comparison,
    Evidence,
    Finding,
    around_onset,
    as_typed,
    compare,
    evidence_of_comparison,
    evidence_of_finding,
    live,
    pair_of,
    sides,
    subject,
    usual_pair,
    why_none,
)
from tailgate_analysis.selection import Traffic
from tailgate_analysis.text import counted
from tailgate_analysis.traces import Request
from tailgate_dashboard import controls
from tailgate_dashboard.drawing.comparisons import comparison_table, proof
from tailgate_dashboard.drawing.findings import card, finding_tabs
from tailgate_dashboard.drawing.markup import Html, heading, join, link, muted, notice, tag
from tailgate_dashboard.place import Place
from tailgate_dashboard.report_download import offer_report
from tailgate_dashboard.visit import Visit, draw, draw_title, reworded, simulated_chip

_MOST_ACTIONS = 20
_MOST_REQUESTS_UNASKED = 200_000
_METRICS = {"": "As budgeted", "duration": "Whole request", "ttft": "First token"}
_PERCENTILES = {"": "As budgeted"} | {rank: f"p{rank}" for rank in ("50", "90", "95", "99", "99.9")}
_NO_WINDOW = dict.fromkeys(("last", "since", "until", "release"))
_HOW = "Each side is a release, or a range that you type: 48h..24h, or 2026-01-31T14:00..now."


def show(visit: Visit) -> None:
    place = visit.place
    if place["baseline"] or place["candidate"] or place["view"] == "compare":
        back = tag("span.turn", link(place.to("regressions"), "← The findings"))
        simulated = simulated_chip(visit.snapshot.traffic.scope.simulated)
        draw(tag("div.title", tag("h1", "Compare"), simulated, back), muted(_HOW))
        _show_comparing(visit, was_asked=True)
    else:
        _show_findings(visit)


def _show_findings(visit: Visit) -> None:
    place, snapshot, traffic = visit.place, visit.snapshot, visit.snapshot.traffic
    still_open = live(snapshot.findings)
    findings = still_open + [finding for finding in snapshot.findings if finding.recovered_at]
    draw_title(visit, _title(traffic, findings))
    offer_report(visit)
    chosen = next((finding for finding in findings if finding.id == place["finding"]), None)
    if place["finding"] and not chosen:
        everything = link(place.but(**_NO_WINDOW | {"last": "all"}), "Look in all data")
        words = "The finding that this link names is not in this selection."
        draw(notice(words, everything if place["last"] != "all" else None))
    if not findings:
        if traffic.scope.requests:
            draw(heading("Compare", _HOW))
            _show_comparing(visit, was_asked=False)
        return

    chosen = chosen or findings[0]
    others = [
        card(finding, snapshot.palette, why=place.but(finding=finding.id))
        for finding in findings
        if finding is not chosen
    ]
    draw(
        others and finding_tabs(findings, chosen, lambda finding: place.but(finding=finding.id)),
        snapshot.keep(("finding", chosen.id, place.but()), lambda: _finding(visit, chosen)),
        others and [heading("Other findings", "Open ones first."), tag("div.findings", others)],
    )


def _title(traffic: Traffic, findings: list[Finding]) -> str:
    if count := len(live(findings)):
        return f"{counted(count, 'regression')} {'is' if count == 1 else 'are'} open"
    if findings:
        return f"No regression is open; {len(findings):,} recovered"
    return why_none(traffic).rstrip(".") if traffic.scope.requests else "No requests to search"


def _finding(visit: Visit, finding: Finding) -> Html:
    place, pair = visit.place, pair_of(finding)
    since, until = map(as_typed, around_onset(finding))
    zoomed = _NO_WINDOW | {"since": since, "until": until, "metric": _unusual_metric(finding)}
    sides = _NO_WINDOW | {"baseline": pair.baseline, "candidate": pair.candidate}
    ways = {
        "The onset, over time →": place.to("action", action=finding.action, **zoomed),
        "Flame graph of the difference →": place.to("profile", action=finding.action, **sides),
        "Compare releases or ranges →": place.to("regressions", view="compare"),
    }
    return _explained(visit, evidence_of_finding(visit.snapshot.traffic, finding), ways)


def _show_comparing(visit: Visit, *, was_asked: bool) -> None:
    place, snapshot, traffic = visit.place, visit.snapshot, visit.snapshot.traffic
    action, baseline, candidate = place["action"], place["baseline"], place["candidate"]
    usual = None
    if not (baseline and candidate):
        usual = snapshot.keep(("usual pair", action), lambda: usual_pair(traffic, action))
    if usual:
        baseline, candidate = baseline or usual.baseline, candidate or usual.candidate
    _show_choices(visit, baseline, candidate)
    if not (baseline and candidate):
        draw(notice("There are no two releases or stretches of traffic here yet to compare."))
        return
    place = Place(place.page, {**place.parameters, "baseline": baseline, "candidate": candidate})
    is_halves = ".." in baseline
    if usual and not was_asked and (is_halves or usual.requests > _MOST_REQUESTS_UNASKED):
        sides = "The two halves of this traffic" if is_halves else "The last two releases"
        words = f"{sides} have {counted(usual.requests, 'request')}."
        draw(notice(words, link(place.but(), "Compare them →"), kind="offer"))
        return
    visit = replace(visit, place=place)
    try:
        draw(
            snapshot.keep(("compared", place.but()), lambda: _compared(visit, baseline, candidate))
        )
    except TailgateError as error:  # the choices above stay, so that it can be mended there
        cause = reworded(str(error))
        draw(notice(f"These cannot be compared: {cause.rstrip('.')}.", kind="error"))


def _show_choices(visit: Visit, baseline: str | None, candidate: str | None) -> None:
    traffic = visit.snapshot.traffic
    releases = visit.snapshot.keep(
        "releases", lambda: traffic.source.reader.newest_first("release")
    )
    actions = {"": "All actions"} | {name: name for name in traffic.action_names}
    with st.container(horizontal=True):
        for name, current in (("baseline", baseline), ("candidate", candidate)):
            sides = {release: release for release in releases}
            controls.choice(
                name.capitalize(), name, sides, current=current, labelled=True, typed=True
            )
        controls.choice("Action", "action", actions, width=220, labelled=True)
        controls.choice("Measure", "metric", _METRICS, width=150, labelled=True)
        controls.choice("Percentile", "percentile", _PERCENTILES, width=140, labelled=True)


def _compared(visit: Visit, baseline: str, candidate: str) -> Html:
    place, snapshot = visit.place, visit.snapshot
    before, after, comparisons = snapshot.keep(
        ("comparisons", place.but(row=None)), lambda: _compare(visit, baseline, candidate)
    )
    shown = next((each for each in comparisons if subject(each) == place["row"]), comparisons[0])
    action = shown.action
    ways = {
        "The action →": place.to("action", action=action, metric=_unusual_metric(shown)),
        "Flame graph of the difference →": shown.change_ms is not None
        and place.to("profile", action=action, baseline=baseline, candidate=candidate),
    }
    notes = [reworded(note) for side in (before, after) for note in side.scope.caveats]
    is_narrowed = any(place[name] for name in ("last", "since", "until"))
    if is_narrowed and (before.scope.release or after.scope.release):
        notes.append(
            "A release is compared only within the chosen window; All data takes it whole."
        )
    if len({*before.action_names, *after.action_names}) > _MOST_ACTIONS:
        notes.append(f"These are the {_MOST_ACTIONS} busiest actions. Choose any other above.")
    evidence = evidence_of_comparison(before, after, shown)
    listed = comparison_table(
        comparisons, shown, snapshot.palette, lambda each: place.but(row=subject(each))
    )
    return join(
        _explained(visit, evidence, {words: href for words, href in ways.items() if href}),
        [heading("Everything compared", "Worst first."), listed] if len(comparisons) > 1 else None,
        (notice(note) for note in dict.fromkeys(notes)),
    )


def _compare(
    visit: Visit, baseline: str, candidate: str
) -> tuple[Traffic, Traffic, list[Comparison]]:
    place, traffic = visit.place, visit.snapshot.traffic
    try:
        rank = float(typed.removeprefix("p")) if (typed := place["percentile"]) else None
    except ValueError:
        raise TailgateError(f"{typed!r} is no percentile; give one such as 95") from None
    selection = replace(traffic.selection, action=place["action"])
    before, after = sides(traffic.source, selection, baseline, candidate)
    comparisons = compare(before, after, place["metric"], rank, _MOST_ACTIONS)
    for side in (before, after):
        side.forget_samples()
    return before, after, comparisons


def _explained(visit: Visit, evidence: Evidence, ways: dict[str, str]) -> Html:
    def waterfall(request: Request) -> str:
        which = {"trace": request["trace_id"], "span": request["span_id"]}
        return visit.place.to("requests", action=request["action"], **which)

    links = tag("span.ways", (link(href, words) for words, href in ways.items()))
    return join(
        card(evidence.comparison, visit.snapshot.palette),
        tag("div.heading.spread", tag("h2", "Step by step"), links),
        proof(evidence, visit.snapshot.palette, waterfall),
    )


def _unusual_metric(comparison: Comparison) -> str | None:
    return None if comparison.metric == "duration" else comparison.metric
