"""A verdict, and the figures behind it."""

from collections.abc import Iterable

from tailgate_analysis.text import counted, judged_noun, show_value, would_settle
from tailgate_analysis.verdicts import ActionStatus, Status, Verdict, headroom
from tailgate_dashboard.markup import Html, join, muted, tag
from tailgate_dashboard.ui.bars import bar_marks, marker

BAR_KEY = (
    "The bar is the observed value, the whisker its 95% interval, the vertical line the limit."
)

_CHIPS: dict[Verdict | None, tuple[str, str]] = {
    "breach": ("✕", "Over budget"),
    "unclear": ("?", "Unclear"),
    "no_data": ("–", "No data"),
    "ok": ("✓", "Within budget"),
    None: ("", "No budget"),
}
_FLOOR_WORDS: dict[Verdict, str] = {"breach": "Below its floor", "ok": "Above its floor"}
_CEILING_AT = 0.625  # the same in every bar, so that ceilings line up down a page


def verdict_chip(verdict: Verdict | None, words: str | None = None) -> Html:
    sign, usual = _CHIPS[verdict]
    mark = sign and tag("i", sign, aria_hidden="true")
    return tag(f"span.chip.{verdict or 'no_data'}", mark, words or usual)


def budget_chip(status: Status) -> Html:
    return verdict_chip(status.verdict, _words(status))


def action_chip(ranked: ActionStatus) -> Html:
    if ranked.only_below_floor:
        return verdict_chip("breach", _FLOOR_WORDS["breach"])
    only_steps = ranked.steps_over and all(own.verdict != "breach" for own in ranked.own)
    return verdict_chip(ranked.verdict, "Step over budget" if only_steps else None)


def verdict_mark(status: Status) -> Html:
    sign, words = _CHIPS[status.verdict][0], _words(status)
    return tag(f"i.mark.{status.verdict}", sign, title=words, role="img", aria_label=words)


def _words(status: Status) -> str:
    usual = _CHIPS[status.verdict][1]
    return _FLOOR_WORDS.get(status.verdict, usual) if status.budget.is_floor else usual


def budget_bar(status: Status) -> Html:
    target = status.budget.target

    def place(value: float) -> float:
        return max(1 + (value - target) / (abs(target) or 1), 0) * _CEILING_AT

    if status.observed is None:
        return tag("div.bar", marker("i.ceiling", _CEILING_AT))
    high = None if status.high is None else place(status.high)
    marks = bar_marks(place(status.observed), place(status.low or 0), high, _CEILING_AT)
    words = (
        f"{show_value(status.observed, status.budget.unit)}; 95% interval {status.interval}; "
        f"{counted(status.requests, judged_noun(status.budget))}"
    )
    return tag(f"div.bar.{status.verdict}", marks, title=words, role="img", aria_label=words)


def against_ceiling(status: Status) -> Html:
    unit = status.budget.unit
    observed = ("≈" if status.estimate else "") + show_value(status.observed, unit)
    joint = " · floor" if status.budget.is_floor else " of"
    return join(tag("b", observed), muted(f"{joint} {show_value(status.budget.target, unit)}"))


def headroom_text(status: Status) -> Html:
    if (room := headroom(status)) is None:
        return muted("–")
    if status.budget.is_floor:
        room = float(f"{room:.2g}")
    size = show_value(abs(room), status.budget.unit)
    if room >= 0:
        return join(size, muted(" spare"))
    return tag(f"span.ink.{status.verdict}", size, " below" if status.budget.is_floor else " over")


def bar_title(statuses: Iterable[Status]) -> str:
    has_floor = any(status.budget.is_floor for status in statuses)
    return "Against the ceiling or floor" if has_floor else "Against the ceiling"


def remark(status: Status) -> str:
    """What would settle an unclear verdict, and whatever else qualifies it."""
    more = status.more_requests
    wanted = more and would_settle(more, status.budget)
    return " ".join(part for part in (wanted, status.note) if part)
