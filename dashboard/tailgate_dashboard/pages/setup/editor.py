"""The budgets file to edit, beside what it would say of stored traffic."""

from typing import cast

import streamlit as st

from tailgate_analysis import TailgateError
from tailgate_analysis.text import counted, show_moment
from tailgate_analysis.verdicts import HEADROOM, DryRun
from tailgate_budgets import edit_log
from tailgate_budgets.editing import read_text
from tailgate_dashboard import ui
from tailgate_dashboard.markup import Content, heading, link, notice, tag
from tailgate_dashboard.pages.setup import draft as drafts
from tailgate_dashboard.pages.setup.draft import Draft
from tailgate_dashboard.pages.setup.dry_run import dry_run_report
from tailgate_dashboard.shell import Visit, controls, draw, reworded, viewer

_HEADROOMS = (0, 10, 20, 30, 50, 100)
_ACTIONS_AT_FIRST = 8
_NARROWING = ("since", "until", "release", "run")
_EDITOR, _TOKEN, _DRAFT = "budgets-text", "edit-token", "draft"


def show_editor(visit: Visit) -> None:
    if not viewer().may_query:  # a budget's `where` is SQL
        draw(notice("Trying an edit needs the role sql, and saving it the role editor."))
        return
    headroom = _headroom(visit)
    on_disk = read_text(visit.context.budgets_file.path)
    is_hidden = drafts.may_hold_a_key(on_disk) and not drafts.editor(visit, _token())
    try:
        draft = _draft(visit, on_disk, is_hidden, headroom)
    except TailgateError as error:
        way_in = link(visit.url.to("setup"), "Send traces")
        draw(notice(f"Not yet: {reworded(str(error))}", way_in))
        _ask_for_token(visit)
        return
    left, right = st.columns([1, 2.05], gap="medium")
    try:
        report, is_sound = _report(visit, draft, drafts.tried(draft, visit)), True
    except TailgateError as error:
        report = notice(f"This cannot be tried or saved yet. {error}", kind="error")
        is_sound = False
    with left, st.container(key="editor"):
        _show_origin(visit, draft, headroom, can_open_file=bool(on_disk) and not is_hidden)
        _show_text(draft)
        _show_buttons(visit, draft, is_sound)
    with right:
        draw(tag("div.dry-run", _notices(visit, draft, on_disk, is_hidden), report), _edits(visit))


def _draft(visit: Visit, on_disk: str, is_hidden: bool, percent: int) -> Draft:
    """An unedited one is renewed on each visit. A refresh keeps it: the user may be typing."""
    basis = visit.url.but(), is_hidden
    draft = cast(Draft | None, st.session_state.get(_DRAFT))
    if draft is not None:
        is_same_visit = _EDITOR in st.session_state and draft.basis == basis
        if draft.is_edited or is_same_visit:
            return draft
    if on_disk and not is_hidden and visit.url["start"] != "proposal":
        draft = drafts.from_file(basis, on_disk)
    else:
        draft = drafts.from_traffic(basis, on_disk, visit, percent / 100)
    st.session_state[_DRAFT] = draft
    return draft


def _headroom(visit: Visit) -> int:
    typed = (visit.url["headroom"] or f"{HEADROOM:.0%}").removesuffix("%")
    if not (typed.isdecimal() and len(typed) <= 3):
        raise TailgateError("headroom is a whole number of per cent, from 0 to 999")
    return int(typed)


def _notices(visit: Visit, draft: Draft, on_disk: str, is_hidden: bool) -> list[Content]:
    url, extent = visit.url, visit.traffic.scope.extent
    found: list[Content] = []
    if on_disk != draft.on_disk:
        words = "The file has changed on disk, so this cannot be saved over it. Download any edit "
        found.append(notice(words, "that you need, then start again."))
    elif draft.origin and extent and extent[1] > draft.origin[1] and not draft.is_edited:
        found.append(notice("More requests have arrived since this was proposed.", kind="offer"))
    if is_hidden:
        words = "The file has a `url`, which may hold a key, so it opens only with the edit token."
        found.append(notice(words))
    if url["where"]:
        words = "is left out here: budgets judge all of an action's requests."
        found.append(notice("The filter", tag("code", url["where"]), " ", words))
    if any(url[name] for name in _NARROWING):
        words = "Proposals and dry runs use only the range, release or load run chosen above."
        whole = link(url.but(**dict.fromkeys(_NARROWING)), "Use the whole window")
        found.append(notice(words, whole))
    return found


def _report(visit: Visit, draft: Draft, dry_run: DryRun) -> Content:
    if not dry_run.actions:
        return notice('There is no budget in this text. Add `[actions.NAME]` and `p95 = "1s"`.')
    url, budgets = visit.url, dry_run.traffic.declarations
    shown = dry_run.actions if url["actions"] == "all" else dry_run.actions[:_ACTIONS_AT_FIRST]
    partly = f"Only the first {len(shown)} of {len(dry_run.actions):,} actions are tried here."
    everything = link(url.but(actions="all"), "Try them all", stay=True)
    other_rules = budgets.rules != visit.traffic.declarations.rules
    notes: Content = [
        [notice(reworded(words)) for words in (*budgets.warnings, *dry_run.traffic.scope.caveats)],
        notice("Its rules are not tried: steps are as stored.") if other_rules else None,
        notice(partly, everything, kind="offer") if len(shown) < len(dry_run.actions) else None,
    ]
    return dry_run_report(dry_run, shown, draft.origin, visit.palette, notes)


def _show_origin(visit: Visit, draft: Draft, percent: int, can_open_file: bool) -> None:
    def start_again() -> None:
        del st.session_state[_DRAFT]

    with st.container(horizontal=True, vertical_alignment="center", height=42, border=False):
        if draft.is_edited:
            draw("Edited, and not saved.")
            words = "Discard edits"
        elif draft.origin:
            options = {str(each): f"{each}% headroom" for each in (*_HEADROOMS, percent)}
            controls.choice("Headroom", "headroom", options, current=str(percent))
            words = "Propose again"
        else:
            draw(link(visit.url.but(start="proposal"), "Start from a proposal"))
            words = "Reload the file"
        st.button(words, on_click=start_again, type="tertiary")
    if draft.origin and can_open_file and not draft.is_edited:
        back = link(visit.url.but(start=None), "Back to the file")
        draw(tag("small", "Saving this replaces the whole file. ", back))


def _show_text(draft: Draft) -> None:
    def keep_edit() -> None:
        draft.text, draft.outcome = st.session_state[_EDITOR], None

    # Setting it needlessly would wipe out what the user is in the middle of typing.
    if st.session_state.get(_EDITOR) != draft.text:
        st.session_state[_EDITOR] = draft.text
    st.text_area(
        "budgets.toml",
        draft.text,
        key=_EDITOR,
        height=520,
        on_change=keep_edit,
        label_visibility="collapsed",
    )


def _show_buttons(visit: Visit, draft: Draft, is_sound: bool) -> None:
    path = visit.context.budgets_file.path

    def try_afresh() -> None:
        draft.tried = None

    def save() -> None:
        draft.text = st.session_state[_EDITOR]
        try:
            drafts.save(draft, visit, _token())
        except TailgateError as error:
            draft.outcome = notice(f"Not saved: {error}.", kind="error")
        else:
            draft.outcome = notice("Saved, and in force.", kind="offer")
            draft.basis = visit.url.but(start=None), False
            controls.change_url(start=None)

    _ask_for_token(visit)
    with st.container(horizontal=True):
        st.button("Try it", on_click=try_afresh)
        st.button("Save", on_click=save, type="primary")
        st.download_button(
            "Download", draft.text, "budgets.toml", on_click="ignore", disabled=not is_sound
        )
    draw(draft.outcome, tag("small.after", "Saves to ", tag("code", str(path))))


def _edits(visit: Visit) -> Content:
    rows: list[ui.Cells] = [
        {
            "When": ui.Cell("plain", show_moment(edit.time)),
            "Who": ui.name_cell(edit.user),
            "Change": ui.Cell("wide", _difference(edit)),
        }
        for edit in edit_log.recent(visit.context.budgets_file.path)
    ]
    return [heading("Edits", "Saved here, the newest first."), ui.table(rows)] if rows else None


def _difference(edit: edit_log.Edit) -> Content:
    lines = counted(len(edit.changes), "line")
    if drafts.may_hold_a_key(text := "\n".join(edit.changes)):
        return lines
    return tag("details", tag("summary", lines), tag("pre", ui.cut(text, 5000)))


def _ask_for_token(visit: Visit) -> None:
    if not drafts.editor(visit, ""):
        label = "Edit token: the server's `TAILGATE_EDIT_TOKEN`, if it has one"
        st.text_input(label, type="password", key=_TOKEN, autocomplete="off")


def _token() -> str:
    return str(st.session_state.get(_TOKEN, ""))
