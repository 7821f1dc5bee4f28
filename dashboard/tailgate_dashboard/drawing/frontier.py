"""The frontier's answer, and its table of variants."""

from collections.abc import Callable, Iterable
from functools import partial

from tailgate_analysis.frontier import COST_PER, Figure, Frontier, Outcome, Variant
from tailgate_analysis.text import counted, show_cost, show_interval, show_value
from tailgate_analysis.verdicts import Verdict
from tailgate_dashboard.drawing.frontier_chart import legend_entries
from tailgate_dashboard.drawing.markup import (
    Content,
    Html,
    join,
    link,
    muted,
    table,
    tag,
    with_code,
)
from tailgate_dashboard.drawing.verdicts import verdict_chip

_CHIPS: dict[Outcome, tuple[Verdict, str]] = {
    "recommended": ("ok", "Recommended"),
    "meets": ("ok", "Meets all"),
    "unclear": ("unclear", "Unclear"),
    "fails": ("breach", "Falls short"),
}
_TONES = {"recommended": "ok", "unclear": "unclear", "none": "breach"}

Show = Callable[[float], str]


def headings(found: Frontier) -> dict[str, str]:
    """By the name of each figure that some variant has, or has a reason to lack."""
    shown = {"latency": found.terms.latency.label}
    if found.terms.score:
        shown["quality"] = f"Mean {found.terms.score} score"
    if any(variant.cost or variant.cost_note for variant in found.variants):
        shown["cost"] = f"Cost per {COST_PER:,} requests" + (
            f", {found.currency}" if found.currency else ""
        )
    return shown | {"errors": "Error rate"}


def answer(found: Frontier) -> Html:
    return tag(f"div.notice.choice.{_TONES[found.verdict]}", found.summary)


def chart_key() -> Html:
    entries = (
        tag("span.entry", tag("i", sign, style=f"color:{colour}"), " ", words)
        for outcome, colour, sign in legend_entries()
        for name, (_, words) in _CHIPS.items()
        if name == outcome
    )
    how = "Solid points are on the frontier. Whiskers are 95% intervals; an unbounded one runs off."
    return tag("div.legend.aside", entries, muted(how))


def tip(found: Frontier, variant: Variant) -> str:
    figures = (
        f"{title} {_shows(found)[name](figure.value)}"
        for name, title in headings(found).items()
        if (figure := getattr(variant, name))
    )
    return f"{variant.label}: {'; '.join(figures)}; {counted(variant.requests, 'request')}"


def variant_table(found: Frontier, href: Callable[[Variant], str]) -> Html:
    titles, shows = headings(found), _shows(found)
    columns = {", ".join(found.by) + " ": "name", "Outcome": "wide"}
    columns |= dict.fromkeys([*titles.values(), "Requests"], "number")
    rows: Iterable[list[Content]] = (
        [
            [
                tag("a", variant.label, href=href(variant), title=variant.label),
                tag("small", "On the frontier") if variant.on_frontier else None,
            ],
            [
                verdict_chip(*_CHIPS[variant.outcome]),
                tag("small", variant.reason, " ", variant.cost_note),
            ],
            *(_cell(getattr(variant, name), shows[name], variant.requests) for name in titles),
            link(href(variant), f"{variant.requests:,} →"),
        ]
        for variant in found.variants
    )
    return tag("div.variants", table(columns, rows))


def notes(found: Frontier) -> Html:
    return tag("ul.caveats.muted", (tag("li", with_code(note)) for note in found.notes))


def _shows(found: Frontier) -> dict[str, Show]:
    return {
        "latency": show_value,
        "quality": partial(show_value, unit="score"),
        "cost": partial(show_cost, currency=found.currency),
        "errors": lambda rate: show_value(round(rate, 3 if rate > 0.01 else 4), "rate"),
    }


def _cell(figure: Figure | None, show: Show, requests: int) -> Html:
    if figure is None:
        return muted("–")
    ends = show_interval(figure.low, figure.high, show)
    count = tag("small", f"n = {figure.requests:,}") if figure.rests_on_fewer(requests) else None
    return join(tag("b", show(figure.value)), tag("small", ends), count)
