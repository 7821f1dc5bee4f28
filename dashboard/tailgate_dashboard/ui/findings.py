"""Regressions, a sentence each."""

from collections.abc import Callable, Mapping, Sequence

from tailgate_analysis.change import Comparison, Finding, live, subject
from tailgate_analysis.text import counted, show_change
from tailgate_dashboard.markup import Html, join, link, tag
from tailgate_dashboard.ui.steps import Palette

MOST_CARDS = 4

_MOST_TABS = 8
_STATES = {
    "regression": ("breach", "▲", "Slower"),
    "improvement": ("ok", "▼", "Faster"),
    "no_change": ("ok", "✓", "No change"),
    "unclear": ("unclear", "?", "Unclear"),
}


def finding_cards(
    findings: Sequence[Finding],
    palette: Palette,
    href: Callable[[Finding], str | None] = lambda finding: None,
    example: Callable[[Finding], str | None] = lambda finding: None,
) -> Html:
    """The live ones, those that break a budget first. Empty if there is none."""
    still_open = live(findings)
    cards = [
        card(finding, palette, {"A slow request": example(finding)}, href(finding))
        for finding in still_open[:MOST_CARDS]
    ]
    if rest := still_open[MOST_CARDS:]:
        more = link(href(rest[0]), f"and {counted(len(rest), 'more regression')}")
        cards.append(tag("div.aside", more))
    return tag("div.findings", cards) if cards else Html()


def open_first(findings: Sequence[Finding]) -> list[Finding]:
    return live(findings) + [finding for finding in findings if finding.recovered_at]


def finding_tabs(
    findings: Sequence[Finding], chosen: Finding, href: Callable[[Finding], str]
) -> Html:
    """The first few in brief, to switch among."""

    def tab(finding: Finding) -> Html:
        tone, sign, words = state_of(finding)
        return tag(
            f"a.{tone}",
            tag("i.mark", sign, role="img", aria_label=words),
            tag("span.clipped", subject(finding)),
            tag("b", show_change(finding.change_ms or 0)),
            href=href(finding),
            title=finding.summary,
            aria_current="true" if finding is chosen else None,
        )

    return tag("div.finding-tabs", map(tab, findings[:_MOST_TABS]))


def card(
    comparison: Comparison,
    palette: Palette,
    links: Mapping[str, str | None] | None = None,
    why: str | None = None,
) -> Html:
    tone, sign, words = state_of(comparison)
    ways = [link(href, name) for name, href in (links or {}).items() if href]
    return tag(
        f"div.finding.{tone}",
        tag("i.mark", sign, title=words, role="img", aria_label=words),
        tag("p", _sentence(comparison, palette)),
        tag("span.ways", ways, tag("a.why", "See why →", href=why) if why else None),
    )


def state_of(comparison: Comparison) -> tuple[str, str, str]:
    """Its tone, its sign and its words."""
    if isinstance(comparison, Finding) and comparison.recovered_at:
        return "no_data", "✓", "Recovered"
    if comparison.verdict == "regression" and comparison.breaks_budget:
        return "breach", "✕", "Broke its budget"
    return _STATES[comparison.verdict]


def _sentence(comparison: Comparison, palette: Palette) -> Html:
    """Its summary, with the change and the culprit step picked out."""
    change = f": {show_change(comparison.change_ms or 0)}"
    opening, found, rest = comparison.summary.partition(change)
    if not found:
        return join(comparison.summary)
    step = comparison.root_cause.step if comparison.root_cause else ""
    share, blamed, reason = rest.partition(f" of it in {step}")
    culprit = [" of it in ", palette.bold(step)] if step and blamed else blamed
    return join(tag("b", opening, ": "), tag("b.ink", change[2:]), share, culprit, reason)
