"""A proposed budgets file to edit, beside what it would say of stored traffic."""

from dataclasses import dataclass
from typing import cast

import streamlit as st

from tailgate_analysis import TailgateError
from tailgate_analysis.selection import MOST_IN_DETAIL, Selection
from tailgate_analysis.verdicts import HEADROOM, DryRun, Period, proposal_text, propose
from tailgate_dashboard.markup import Content, link, notice, tag, with_code
from tailgate_dashboard.pages.setup.dry_run import dry_run_report
from tailgate_dashboard.shell import Visit, controls, draw, reworded

_HEADROOMS = (0, 10, 20, 30, 50, 100)
_ACTIONS_AT_FIRST = 6
_EDITOR = "budgets-text"


@dataclass
class _Draft:
    """Lives in the session, so that neither new spans nor a visit to another page change it."""

    basis: tuple[Selection, int]  # with the headroom, in per cent
    origin: Period | None
    proposed: str
    text: str
    tried: tuple[tuple[Selection, str], DryRun] | None = None

    @property
    def is_edited(self) -> bool:
        return self.text != self.proposed


def show_editor(visit: Visit) -> None:
    headroom = _headroom(visit)
    try:
        draft = _draft(visit, headroom)
    except TailgateError as error:
        way_in = link(visit.url.to("setup"), "Send traces")
        draw(notice(f"Not yet: {reworded(str(error))}", way_in))
        return
    left, right = st.columns([1, 2.15], gap="medium")
    try:
        dry_run = _dry_run(visit, draft)
        report = _report(visit, draft, dry_run)
    except TailgateError as error:
        dry_run = None
        report = notice(f"This cannot be tried or downloaded yet. {error}", kind="error")
    with left, st.container(key="editor"):
        _show_controls(draft, can_download=dry_run is not None)
        draw(_where_to_save(visit))
    with right:
        draw(tag("div.dry-run", report))


def _draft(visit: Visit, percent: int) -> _Draft:
    basis = visit.url.selection(), percent
    draft = cast(_Draft | None, st.session_state.get("draft"))
    if draft is None or (draft.basis != basis and not draft.is_edited):
        traffic, headroom = visit.traffic, percent / 100
        text = visit.cached(
            ("proposal", headroom),
            lambda: proposal_text(traffic, propose(traffic, headroom, MOST_IN_DETAIL), headroom),
        )
        draft = st.session_state["draft"] = _Draft(basis, traffic.scope.extent, text, text)
    return draft


def _headroom(visit: Visit) -> int:
    typed = (visit.url["headroom"] or f"{HEADROOM:.0%}").removesuffix("%")
    if not (typed.isdecimal() and len(typed) <= 3):
        raise TailgateError("headroom is a whole number of per cent, from 0 to 999")
    return int(typed)


def _dry_run(visit: Visit, draft: _Draft) -> DryRun:
    asked = visit.url.selection(), draft.text
    if draft.tried is None or draft.tried[0] != asked:
        dry_run = visit.cached(
            ("dry run", draft.text), lambda: DryRun(visit.traffic.source, *asked)
        )
        draft.tried = asked, dry_run
    return draft.tried[1]


def _report(visit: Visit, draft: _Draft, dry_run: DryRun) -> Content:
    if not dry_run.actions:
        return notice('There is no budget in this text. Add `[actions.NAME]` and `p95 = "1s"`.')
    url, budgets = visit.url, dry_run.traffic.declarations
    shown = dry_run.actions if url["actions"] == "all" else dry_run.actions[:_ACTIONS_AT_FIRST]
    partly = f"Only the first {len(shown)} of {len(dry_run.actions):,} actions are tried here."
    everything = link(url.but(actions="all"), "Try them all", stay=True)
    other_rules = budgets.rules and budgets.rules != visit.traffic.declarations.rules
    notes: Content = [
        [notice(reworded(words)) for words in (*budgets.warnings, *dry_run.traffic.scope.caveats)],
        notice("Its rules are not tried: steps are as stored.") if other_rules else None,
        notice(partly, everything, kind="offer") if len(shown) < len(dry_run.actions) else None,
    ]
    return dry_run_report(dry_run, shown, draft.origin, visit.palette, notes)


def _show_controls(draft: _Draft, can_download: bool) -> None:
    def keep_edit() -> None:
        draft.text = st.session_state[_EDITOR]

    def try_afresh() -> None:
        draft.tried = None

    def start_again() -> None:
        del st.session_state["draft"]

    with st.container(horizontal=True, vertical_alignment="center", height=42, border=False):
        if draft.is_edited:
            draw("Edited. This tab keeps it until a reload.")
        else:
            options = {str(percent): f"{percent}% headroom" for percent in _HEADROOMS}
            current = str(draft.basis[1])
            options.setdefault(current, f"{current}% headroom")
            controls.choice("Headroom", "headroom", options, current=current)
        words = "Discard edits" if draft.is_edited else "Propose again"
        st.button(words, on_click=start_again, type="tertiary")
    # Setting it needlessly would wipe out what the user is in the middle of typing.
    if st.session_state.get(_EDITOR) != draft.text:
        st.session_state[_EDITOR] = draft.text
    st.text_area(
        "budgets.toml",
        draft.text,
        key=_EDITOR,
        height=440,
        on_change=keep_edit,
        label_visibility="collapsed",
    )
    with st.container(horizontal=True):
        st.button("Try it", on_click=try_afresh)
        st.download_button(
            "Download budgets.toml",
            draft.text,
            "budgets.toml",
            on_click="ignore",
            type="primary",
            disabled=not can_download,
        )


def _where_to_save(visit: Visit) -> Content:
    path = tag("code", str(visit.context.budgets_file.path))
    loss = (
        " That file exists: copy over its other settings, such as rules, alerts, retention and "
        "`drop_attributes`, or they are lost."
    )
    return tag(
        "small.after",
        ["Save it as ", path, " and the server follows at once."],
        with_code(loss) if visit.traffic.declarations.path else None,
    )
