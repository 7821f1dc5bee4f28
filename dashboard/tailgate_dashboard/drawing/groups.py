"""Groups of requests side by side, and what the slow ones have in common."""

from collections.abc import Callable

from tailgate_analysis.explain import Group, Groups, Trait, Traits
from tailgate_analysis.text import counted, show_interval, show_value
from tailgate_budgets.model import percentile_key
from tailgate_dashboard.drawing import verdicts
from tailgate_dashboard.drawing.markup import (
    Content,
    Html,
    join,
    link,
    muted,
    percent,
    stretch,
    table,
    tag,
)

MOST_TRAITS = 8


def show_share(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else ">99%" if 0.995 < share < 1 else f"{share:.0%}"


def measured(found: Groups) -> str:
    return ("first-token " if found.metric == "ttft" else "") + percentile_key(found.percentile)


def contrast(found: Groups, name: Callable[[Group], Content]) -> Html:
    """Whether any two differ, in a sentence."""
    if len(found.groups) < 2:
        return join(
            "The only group is ", name(found.groups[0]), ", so there is nothing to compare."
        )
    if (extremes := found.extremes) is None:
        return join(f"No clear difference in {measured(found)}: the intervals overlap.")
    slow, fast = (
        [tag("b", show_value(group.observed)), " for ", name(group)] for group in extremes
    )
    return join(f"The {measured(found)} is ", slow, ", against ", fast, ".")


def group_table(found: Groups, title: str, href: Callable[[str], str | None]) -> Html:
    """Slowest first, with every bar on one scale."""
    full_ms = 1.12 * max(found.target or 0, *(group.observed for group in found.groups), 1e-9)
    judged = found.target is not None
    scale = f"Against the ceiling of {show_value(found.target)}" if judged else ""
    columns = {title + " ": "name"} | ({"Verdict": "plain"} if judged else {}) | {scale: "wide"}
    numbers = measured(found), "95% interval", "Median", "Errors", "Share", "Requests"
    rows = (
        [
            tag("span", group.label, title=group.label),
            *([verdicts.verdict_chip(group.verdict)] if judged else []),
            _bar(group, found.target, full_ms),
            tag("b", show_value(group.observed)),
            muted(show_interval(group.low, group.high)),
            show_value(group.median_ms),
            show_value(round(group.error_rate, 4), "rate"),
            show_share(group.share),
            link(href(group.where), f"{group.requests:,} →"),
        ]
        for group in sorted(found.groups, key=lambda group: -group.observed)
    )
    rarer = tag("div.aside.muted", f"Left out: {counted(found.left_out, 'rarer value')}.")
    shown = table(columns | dict.fromkeys(numbers, "number"), rows)
    return join(shown, rarer if found.left_out else None)


def traits_sentence(found: Traits) -> Html:
    limit = f"{'the budget' if found.is_budget else 'p95'} of {show_value(found.limit_ms)}"
    if not found.slow:
        return join(f"None of {counted(found.requests, 'request')} is over {limit}.")
    if not found.traits:
        slow = counted(found.slow, "request")
        return join(f"No single value clearly marks out the {slow} over {limit}.")
    first = found.traits[0]
    return join(
        tag("b", show_share(first.share_of_slow)),
        f" of the {counted(found.slow, 'request')} over {limit} have ",
        tag("b", first.label),
        f", against {show_share(first.share_of_all)} of all requests.",
    )


def traits_table(
    found: Traits, split_by: Callable[[Trait], str | None], href: Callable[[Trait], str | None]
) -> Html:
    columns = {"Trait": "name", "Time over the limit that would go without it": "wide"}
    numbers = "Of the slow", "Of all", "Slow with it", "Slow without", "Requests"
    rows = (
        [
            tag("a", trait.label, href=split_by(trait), title=trait.label, data_stay=""),
            share_bar(trait.excess_explained, "var(--blue)"),
            *map(show_share, (trait.share_of_slow, trait.share_of_all)),
            *map(show_share, (trait.over_rate, trait.over_rate_without)),
            link(to := href(trait), f"{trait.requests:,}", to and " →"),
        ]
        for trait in found.traits[:MOST_TRAITS]
    )
    return table(columns | dict.fromkeys(numbers, "number"), rows)


def share_bar(share: float, colour: str, words: str | None = None) -> Html:
    fill = tag("i.fill", style=f"width:{percent(share)};background:{colour}")
    return tag("div.portion", tag("div.bar", fill), tag("b", words or show_share(share)))


def _bar(group: Group, target: float | None, full_ms: float) -> Html:
    low, high = (group.low or 0) / full_ms, 2 if group.high is None else group.high / full_ms
    return tag(
        f"div.bar.{group.verdict or 'no_data'}",
        tag("i.fill", style=f"width:{percent(group.observed / full_ms)}"),
        tag("i.whisker.open" if high > 1 else "i.whisker", style=stretch(low, high)),
        None if target is None else tag("i.ceiling", style=f"left:{percent(target / full_ms)}"),
    )
