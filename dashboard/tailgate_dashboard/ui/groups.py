"""Groups of requests side by side, what the slow ones have in common, and what a time follows."""

from collections.abc import Callable

from tailgate_analysis.explain import Group, Groups, Relation, Trait, Traits
from tailgate_analysis.text import counted, show_interval, show_value
from tailgate_budgets.model import percentile_key
from tailgate_dashboard.markup import Content, Html, join, link, muted, tag
from tailgate_dashboard.ui.bars import bar_marks, share_bar
from tailgate_dashboard.ui.blocks import footnote, show_fraction, show_share
from tailgate_dashboard.ui.tables import Cell, Cells, name_cell, table
from tailgate_dashboard.ui.verdicts import verdict_chip

MOST_TRAITS = 8


def _measured(found: Groups) -> str:
    return ("first-token " if found.metric == "ttft" else "") + percentile_key(found.percentile)


def contrast(found: Groups, name: Callable[[Group], Content]) -> Html:
    """Whether any two differ, in a sentence."""
    if len(found.groups) < 2:
        return join(
            "The only group is ", name(found.groups[0]), ", so there is nothing to compare."
        )
    if (extremes := found.extremes) is None:
        return join(f"No clear difference in {_measured(found)}: the intervals overlap.")
    slow, fast = (
        [tag("b", show_value(group.observed)), " for ", name(group)] for group in extremes
    )
    return join(f"The {_measured(found)} is ", slow, ", against ", fast, ".")


def group_table(found: Groups, title: str, href: Callable[[str], str | None]) -> Html:
    """Slowest first, with every bar on one scale."""
    target = found.target
    full_ms = 1.12 * max(target or 0, *(group.observed for group in found.groups), 1e-9)
    scale = "" if target is None else f"Against the ceiling of {show_value(target)}"

    def row(group: Group) -> Cells:
        high, ceiling = (ms and ms / full_ms for ms in (group.high, target))
        marks = bar_marks(group.observed / full_ms, (group.low or 0) / full_ms, high, ceiling)
        return {
            f"{title} ": name_cell(group.label),  # the space keeps it apart from the other headings
            **({} if target is None else {"Verdict": Cell("plain", verdict_chip(group.verdict))}),
            scale: Cell("wide", tag(f"div.bar.{group.verdict or 'no_data'}", marks)),
            _measured(found): tag("b", show_value(group.observed)),
            "95% interval": muted(show_interval(group.low, group.high)),
            "Median": show_value(group.median_ms),
            "Errors": show_fraction(group.error_rate),
            "Share": show_share(group.share),
            "Requests": link(href(group.where), f"{group.requests:,} →"),
        }

    shown = table(map(row, sorted(found.groups, key=lambda group: -group.observed)))
    rarer = footnote(f"Left out: {counted(found.left_out, 'rarer value')}.")
    return join(shown, rarer if found.left_out else None)


def traits_sentence(found: Traits) -> Html:
    limit = f"{'the budget' if found.is_budget else 'p95'} of {show_value(found.limit_ms)}"
    if not found.slow:
        return join(f"No request is over {limit}.")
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
    explained = "Time over the limit that would go without it"
    return table(
        {
            "Trait": Cell("name", link(split_by(trait), trait.label, stay=True, title=trait.label)),
            explained: Cell("wide", share_bar(trait.excess_explained, "var(--blue)")),
            "Of the slow": show_share(trait.share_of_slow),
            "Of all": show_share(trait.share_of_all),
            "Slow with it": show_share(trait.over_rate),
            "Slow without": show_share(trait.over_rate_without),
            "Requests": link(to := href(trait), f"{trait.requests:,}", to and " →"),
        }
        for trait in found.traits[:MOST_TRAITS]
    )


def slope_sentence(found: Relation, unit: str, timed: str, per: int = 1) -> Html:
    """`unit` names one of what is counted, and the slope is given for `per` of them."""
    basis = muted(f" ({counted(found.in_all, 'request')})")
    if found.slope is None:
        return join(f"Too few requests, or too alike, to tell how this affects {timed}.", basis)
    if not found.slope:
        return join(f"{timed[0].upper()}{timed[1:]} does not steadily follow this count.", basis)
    amount = tag("b", show_value(abs(found.slope) * per))
    more = f"Each further {unit}" if per == 1 else f"Every {per:,} {unit}s"
    verb, towards = ("add", " to ") if found.slope > 0 else ("take", " off ")
    return join(
        f"{more} {verb}{'s' if per == 1 else ''} about ", amount, towards, timed, ".", basis
    )
