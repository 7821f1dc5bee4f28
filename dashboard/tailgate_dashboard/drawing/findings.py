"""Regressions, a sentence each."""

from collections.abc import Callable, Sequence

from tailgate_analysis.change.model import Comparison, Finding
from tailgate_analysis.wording import counted, show_change
from tailgate_dashboard.drawing.colours import Palette
from tailgate_dashboard.drawing.markup import Html, join, link, tag

MOST_CARDS = 4


def finding_cards(
    findings: Sequence[Finding],
    palette: Palette,
    href: Callable[[Finding], str | None] = lambda finding: None,
    example: Callable[[Finding], str | None] = lambda finding: None,
) -> Html:
    """The live ones, those that break a budget first. Empty if there is none."""
    live = [finding for finding in findings if finding.recovered_at is None]
    live.sort(key=lambda finding: not finding.breaks_budget)
    cards = [
        finding_card(finding, palette, {"A slow request": example(finding)}, href(finding))
        for finding in live[:MOST_CARDS]
    ]
    if rest := live[MOST_CARDS:]:
        more = link(href(rest[0]), f"and {counted(len(rest), 'more regression')}")
        cards.append(tag("div.aside", more))
    return tag("div.findings", cards) if cards else Html()


def finding_card(
    finding: Finding, palette: Palette, links: dict[str, str | None], why: str | None
) -> Html:
    tone, sign, words = finding_state(finding)
    ways = [link(href, name) for name, href in links.items() if href]
    return tag(
        f"div.finding.{tone}",
        tag("i.mark", sign, title=words, role="img", aria_label=words),
        tag("p", sentence(finding, palette)),
        tag("span.ways", ways, tag("a.why", "See why →", href=why) if why else None),
    )


def finding_state(finding: Finding) -> tuple[str, str, str]:
    """Its tone, its sign and its words."""
    if finding.recovered_at:
        return "ok", "✓", "Recovered"
    return (
        ("breach", "✕", "Broke its budget") if finding.breaks_budget else ("unclear", "▲", "Slower")
    )


def sentence(comparison: Comparison, palette: Palette) -> Html:
    """Its summary, with the change and the culprit step picked out."""
    change = f": {show_change(comparison.change_ms or 0)}"
    opening, found, rest = comparison.summary.partition(change)
    if not found:
        return join(comparison.summary)
    step = comparison.root_cause.step if comparison.root_cause else ""
    share, blamed, reason = rest.partition(f" of it in {step}")
    culprit = [" of it in ", tag("b", palette.swatch(step), step)] if step and blamed else blamed
    return join(tag("b", opening, ": "), tag("b.ink", change[2:]), share, culprit, reason)
