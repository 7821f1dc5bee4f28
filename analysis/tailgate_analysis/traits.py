"""What an action's over-budget requests have in common."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import special

from tailgate_analysis.intervals import SECTIONS
from tailgate_analysis.loading import thinning
from tailgate_analysis.percentiles import Distribution
from tailgate_analysis.sample import Flags, Floats
from tailgate_analysis.scope import all_of
from tailgate_analysis.traffic import Traffic
from tailgate_sql.text import literal

MOST_REQUESTS = 10_000
FEWEST_WITH_TRAIT = 20
FALSE_DISCOVERIES = 0.05

_FEWEST_SLOW = 5
_SMALLEST_EXCESS = 0.02
_MOST_KEYS = 200
_MOST_NUMBERS_AS_LABELS = 12
_COLUMNS = ("model", "region", "release", "service", "cold_start", "cache_hit")
_LENGTHS = ("input_tokens", "output_tokens", "reasoning_tokens", "model_calls")
# Keys that repeat a column, or that measure slowness and so cannot explain it.
_NOT_TRAITS = re.compile(
    r"^(tailgate|gen_ai\.(usage|latency))\.|^(cache\.hit|faas\.coldstart|gen_ai\.re\w+\.model)$"
    r"|(_ms|duration|latency|elapsed|time_to_first_\w+)$"
)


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
    requests: int  # with the trait, of those looked at

    @property
    def label(self) -> str:
        return f"{self.attribute} {self.relation} {self.value}"


@dataclass(frozen=True)
class Traits:
    limit_ms: float | None
    is_budget: bool  # else the limit is p95
    requests: int  # looked at
    slow: int
    traits: list[Trait]  # by falling excess; they overlap, so do not add up


def common_traits(traffic: Traffic, action: str) -> Traits:
    sample = traffic.sample(action)
    if not len(sample):
        return Traits(None, False, 0, 0, [])
    own = (b for b in traffic.budgets.of(action) if b.step is None and b.metric == "duration")
    target = min((budget.target for budget in own), default=None)
    limit = (
        Distribution(sample.duration, sample.weights).quantile(0.95) if target is None else target
    )
    requests, tags = _load(traffic, action, thinning(len(sample), MOST_REQUESTS))
    weight = requests["weight"].to_numpy()
    excess = np.maximum(requests["duration_ms"].to_numpy() - limit, 0)
    slow = int((excess > 0).sum())
    tested = [
        (_doubt(has, excess > 0), _trait(name, has, excess, weight))
        for name, has in (_candidates(requests, tags) if slow >= _FEWEST_SLOW else ())
        if FEWEST_WITH_TRAIT <= has.sum() <= len(has) - FEWEST_WITH_TRAIT
    ]
    best: dict[str, Trait] = {}
    for trait in sorted(_discoveries(tested), key=lambda t: (-t.excess_explained, t.label)):
        if trait.excess_explained >= _SMALLEST_EXCESS:
            best.setdefault(trait.attribute if trait.relation == "≥" else trait.label, trait)
    return Traits(limit, target is not None, len(requests), slow, list(best.values()))


def _load(traffic: Traffic, action: str, part: str | None) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Requests in order, and the attributes found on any span of each."""
    chosen = f"FROM _request_rows WHERE {all_of(part, traffic.condition(action))}"
    requests = traffic.source.frame(f"""
        SELECT _trace_lo, _span_id, duration_ms, weight, {", ".join(_COLUMNS + _LENGTHS)}
        {chosen} ORDER BY started_at, _span_id
    """)
    tags = traffic.source.frame(f"""
        WITH chosen AS MATERIALIZED (
            SELECT _batch, _trace_lo, _span_id, attributes AS own {chosen}
        ),
        described AS (
            SELECT _trace_lo, _span_id, own::VARCHAR AS attributes FROM chosen
            UNION
            SELECT _trace_lo, _span_id, attributes FROM _spans JOIN chosen
                ON batch = _batch AND trace_lo = _trace_lo AND request_id = _span_id
            WHERE length(attributes) < 20000
        ),
        pairs AS (
            SELECT _trace_lo, _span_id,
                unnest(map_entries(attributes::JSON::MAP(VARCHAR, VARCHAR)), recursive := true)
            FROM described
        )
        FROM pairs
        WHERE length(value) <= 200 AND NOT regexp_matches(key, {literal(_NOT_TRAITS.pattern)})
    """)
    rows = requests.select("_trace_lo", "_span_id").with_row_index("row")
    return requests, tags.join(rows, on=["_trace_lo", "_span_id"]).select("row", "key", "value")


def _candidates(
    requests: pl.DataFrame, tags: pl.DataFrame
) -> Iterator[tuple[tuple[str, str, str], Flags]]:
    own = requests.select(pl.col(*_COLUMNS, *_LENGTHS).cast(pl.String)).with_row_index("row")
    pairs = pl.concat([own.unpivot(index="row", variable_name="key").drop_nulls(), tags])
    groups = sorted(pairs.partition_by("key"), key=lambda group: (-len(group), group["key"][0]))

    def marked(rows: pl.Series) -> Flags:
        has = np.zeros(len(requests), np.bool_)
        has[rows.to_numpy()] = True
        return has

    for group in groups[:_MOST_KEYS]:
        key, numbers = group["key"][0], group["value"].cast(pl.Float64, strict=False)
        is_quantity = key in _LENGTHS or numbers.n_unique() > _MOST_NUMBERS_AS_LABELS
        if is_quantity and not numbers.has_nulls() and not re.search(r"(?i)(\b|_)id$", key):
            for cut in {numbers.quantile(share, "higher") for share in (0.5, 0.75, 0.9, 0.97)}:
                yield (key, "≥", f"{cut:,.6g}"), marked(group["row"].filter(numbers >= cut))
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


def _doubt(has: Flags, over: Flags) -> float:
    """The chance of such a difference in over-budget rates, were the trait irrelevant.

    It is the larger of a binomial's, which holds for rare traits, and one from sections of the
    window, which holds when slow requests and the trait both come in bursts.
    """
    with_trait, without = over[has].mean(), over[~has].mean()
    if with_trait <= without:
        return 1
    exact = special.bdtrc(int((over & has).sum()) - 1, int(over.sum()), has.mean())
    pulls = np.where(has, (over - with_trait) / has.sum(), (without - over) / (~has).sum())
    sections = np.add.reduceat(pulls, np.arange(SECTIONS) * len(has) // SECTIONS)
    # A trait that lives in a few sections has only as many independent looks behind it.
    spread = np.add.reduceat(has, np.arange(SECTIONS) * len(has) // SECTIONS, dtype=float)
    looks = spread.sum() ** 2 / np.square(spread).sum()
    error = np.sqrt(np.square(sections).sum() * looks / max(looks - 1, 0.1))
    robust = special.stdtr(max(looks - 1, 1), (without - with_trait) / max(error, 1e-12))
    return float(max(exact, robust))


def _discoveries(tested: list[tuple[float, Trait]]) -> list[Trait]:
    """Benjamini and Hochberg's procedure."""
    ranked = sorted(tested, key=lambda test: test[0])
    passing = (
        n for n, (doubt, _) in enumerate(ranked, 1) if doubt <= FALSE_DISCOVERIES * n / len(ranked)
    )
    return [trait for _, trait in ranked[: max(passing, default=0)]]
