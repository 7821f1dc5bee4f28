"""The text in the budgets editor: where it starts from, and how it is tried and saved."""

import re
from dataclasses import dataclass, replace

from tailgate_analysis import TailgateError
from tailgate_analysis.selection import MOST_IN_DETAIL, Selection, Traffic
from tailgate_analysis.verdicts import DryRun, Period, proposal_text, propose
from tailgate_budgets import edit_log, editing, parse
from tailgate_dashboard.markup import Content
from tailgate_dashboard.shell import Visit, viewer

_ADDRESS = re.compile(r"""\burl["']?\s*=""", re.IGNORECASE)


@dataclass
class Draft:
    """Lives in the session, so that neither new spans nor a visit to another page lose an edit."""

    basis: object  # the choices that it was started from
    on_disk: str  # the file at that time
    original: str
    text: str
    origin: Period | None = None  # the traffic behind a proposal
    tried: tuple[tuple[Selection, str], DryRun] | None = None
    outcome: Content = None  # of the last attempt to save

    @property
    def is_edited(self) -> bool:
        return self.text != self.original


def may_hold_a_key(text: str) -> bool:
    """The path of a webhook's address often does."""
    return bool(_ADDRESS.search(text))


def from_file(basis: object, on_disk: str) -> Draft:
    text = on_disk.replace("\r\n", "\n")  # as a browser would send it back
    return Draft(basis, on_disk, text, text)


def from_traffic(basis: object, on_disk: str, visit: Visit, headroom: float) -> Draft:
    def proposal() -> tuple[str, Period | None]:
        traffic = visit.traffic
        if visit.url["where"]:
            traffic = Traffic(traffic.source, _selection(visit))
        lines = propose(traffic, headroom, MOST_IN_DETAIL)
        return proposal_text(traffic, lines, headroom), traffic.scope.extent

    text, origin = visit.cached(("proposal", headroom), proposal)
    return Draft(basis, on_disk, text, text, origin)


def tried(draft: Draft, visit: Visit) -> DryRun:
    asked = _selection(visit), draft.text
    if draft.tried is None or draft.tried[0] != asked:
        file = visit.context.budgets_file
        editing.check_includes(draft.text, file.path.name, file.current())
        dry_run = visit.cached(
            ("dry run", draft.text), lambda: DryRun(visit.traffic.source, *asked)
        )
        draft.tried = asked, dry_run
    return draft.tried[1]


def editor(visit: Visit, token: str) -> str | None:
    """The name for the log, of one who may save."""
    who = viewer()
    if who.is_editor:
        return who.name
    if not visit.context.may_edit(token):
        return None
    name = who.name or "anonymous"
    return name if visit.context.may_edit("") else f"{name}, with TAILGATE_EDIT_TOKEN"


def save(draft: Draft, visit: Visit, token: str) -> None:
    """A disabled button stops nobody, so every check is made here."""
    context = visit.context
    if not (who := editor(visit, token)):
        raise TailgateError(
            "saving needs the server's `TAILGATE_EDIT_TOKEN`, or the role editor; type in the token"
        )
    path, in_force = context.budgets_file.path, context.budgets_file.current()
    text = draft.text.replace("\n", "\r\n") if "\r\n" in draft.on_disk else draft.text
    editing.check_includes(text, path.name, in_force)
    editing.check_settings(parse(text, path.name, path), in_force)
    dry_run = tried(draft, visit)
    for action in dry_run.actions:  # only the store can tell a bad `where`
        dry_run.of(action)
    with edit_log.logging(path, who, draft.on_disk, text):
        editing.save(path, text, replaces=draft.on_disk)
    draft.on_disk, draft.original, draft.origin = text, draft.text, None


def _selection(visit: Visit) -> Selection:
    """A filter from a chart follows the user from page to page, but no budget is judged by it."""
    return replace(visit.url.selection(), where=None)
