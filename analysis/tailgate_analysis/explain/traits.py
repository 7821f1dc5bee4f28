"""What an action's over-budget requests have in common."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import scipy

from tailgate_analysis.selection import (
    NOT_CAUSES,
    Attributes,
    Traffic,
    load_attributes,
    quantities,
    slow_limit,
)
from tailgate_analysis.stats import Flags, Floats, section_sums
from tailgate_sql.read import compare

FEWEST_WITH_TRAIT = 20
FALSE_DISCOVERIES = 0.05

_FEWEST_SLOW = 5
_SMALLEST_EXCESS = 0.02
_NEARLY_ALL = 0.85
_MOST_KEYS = 200


@dataclass(frozen=True)
class Trait:
    attribute: str
    relation: str  # "=" or "≥"
    value: str
    excess_explained: float  # the share of all time over the limit that would go without it
    share_of_slow: float
    share_of_all: float
    over_rate: float  # among requests with the trait
    over_rate_without: float
    requests: int  # with the trait; a `ScaledCount` if only some were looked at

    @property
    def label(self) -> str:
        return f"{self.attribute} {self.relation} {self.value}"

    def where(self, attributes: Attributes) -> str:
        """SQL for the requests that have it."""
        if self.relation == "=":
            return attributes.conditions(self.attribute).equal(self.value)
        return attributes.conditions(self.attribute).between(
            float(self.value.replace(",", "")), None
        )


@dataclass(frozen=True)
class Traits:
    limit_ms: float | None
    is_budget: bool  # else the limit is p95
    requests: int  # looked at
    slow: int  # of all
    traits: list[Trait]  # the one that explains most first; they overlap, so do not add up


def common_traits(traffic: Traffic, action: str, attributes: Attributes | None = None) -> Traits:
    if not traffic.count(action) or not (limit := slow_limit(traffic, action)):
        return Traits(None, False, 0, 0, [])
    attributes = attributes or load_attributes(traffic, action)
    weight = attributes.sample.weight
    excess = np.maximum(attributes.sample.duration - limit.limit_ms, 0)
    slow = int((excess > 0).sum())
    tested = [
        (_p_value(has, excess > 0), _trait(name, has, excess, weight))
        for name, has in (_candidates(attributes) if slow >= _FEWEST_SLOW else ())
        if FEWEST_WITH_TRAIT <= has.sum() <= len(has) - FEWEST_WITH_TRAIT
    ]
    best: dict[str, Trait] = {}
    for trait in sorted(_discoveries(tested), key=_rank):
        if trait.excess_explained >= _SMALLEST_EXCESS:
            best.setdefault(trait.attribute if trait.relation == "≥" else trait.label, trait)
    if attributes.sample.filter.is_sample:
        over = traffic.filter(action).where(compare("duration_ms", ">", limit.limit_ms))
        slow = traffic.reader.count(over)
    traits = [
        replace(each, requests=traffic.in_all(action, each.requests, attributes.sample))
        for each in best.values()
    ]
    return Traits(limit.limit_ms, bool(limit.budget), len(weight), slow, traits)


def _rank(trait: Trait) -> tuple[bool, float, str]:
    """What nearly every request has explains nearly everything, and tells the least."""
    return trait.share_of_all > _NEARLY_ALL, -trait.excess_explained, trait.label


def _candidates(attributes: Attributes) -> Iterator[tuple[tuple[str, str, str], Flags]]:
    pairs = attributes.pairs.filter(~pl.col("key").str.contains(NOT_CAUSES))
    groups = sorted(pairs.partition_by("key"), key=lambda group: (-len(group), group["key"][0]))
    marked = attributes.marked
    for group in groups[:_MOST_KEYS]:
        key = group["key"][0]
        if (numbers := quantities(key, group["value"])) is not None:
            for cut in {numbers.quantile(share, "higher") for share in (0.5, 0.75, 0.9, 0.97)}:
                yield (key, "≥", f"{cut:,.12g}"), marked(group["row"].filter(numbers >= cut))
            continue
        common = group.filter(pl.len().over("value") >= FEWEST_WITH_TRAIT)
        for (value,), rows in common.group_by("value"):
            yield (key, "=", str(value)), marked(rows["row"])


def _trait(name: tuple[str, str, str], has: Flags, excess: Floats, weight: Floats) -> Trait:
    def mean(values: Floats | Flags, among: Flags) -> float:
        return float(np.average(values[among], weights=weight[among]))

    over, everyone = excess > 0, np.ones(len(has), np.bool_)
    share = mean(has, everyone)
    explained = (mean(excess, has) - mean(excess, ~has)) * share / mean(excess, everyone)
    rates = mean(over, has), mean(over, ~has)
    return Trait(*name, explained, mean(has, over), share, *rates, int(has.sum()))


def _p_value(has: Flags, over: Flags) -> float:
    """The chance of such a difference in over-budget rates, were the trait irrelevant.

    It is the larger of a binomial's, which holds for rare traits, and one from sections of the
    window, which holds when slow requests and the trait both come in bursts.
    """
    with_trait, without = over[has].mean(), over[~has].mean()
    if with_trait <= without:
        return 1
    exact = scipy.special.bdtrc(int((over & has).sum()) - 1, int(over.sum()), has.mean())
    pulls = np.where(has, (over - with_trait) / has.sum(), (without - over) / (~has).sum())
    # A trait that lives in a few sections has only as many independent samples behind it.
    spread = section_sums(has)
    samples = spread.sum() ** 2 / np.square(spread).sum()
    error = np.sqrt(np.square(section_sums(pulls)).sum() * samples / max(samples - 1, 0.1))
    robust = scipy.special.stdtr(max(samples - 1, 1), (without - with_trait) / max(error, 1e-12))
    return float(max(exact, robust))


def _discoveries(tested: list[tuple[float, Trait]]) -> list[Trait]:
    """Benjamini and Hochberg's procedure."""
    ranked = sorted(tested, key=lambda test: test[0])
    passing = (n for n, (p, _) in enumerate(ranked, 1) if p <= FALSE_DISCOVERIES * n / len(ranked))
    return [trait for _, trait in ranked[: max(passing, default=0)]]
