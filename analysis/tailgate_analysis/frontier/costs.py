"""What a variant's requests cost, call by call."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from tailgate_analysis.frontier.model import COST_PER, Figure
from tailgate_analysis.stats import Floats, mean_estimate
from tailgate_analysis.text import counted, listed
from tailgate_budgets.prices import Price, Prices
from tailgate_sql.read import Filter, Reader, compare

# Of `requests`, in the order in which `_cost_of` takes them.
USAGE = ("trace", "model_calls", "model", "input_tokens", "cached_tokens", "output_tokens")

_MOST_UNCOUNTED = 0.05


class Usage(NamedTuple):
    model: str | None
    input_tokens: int | None
    cached_tokens: int | None
    output_tokens: int | None
    calls: int = 1


class _Unpriced(Exception):
    """The message says why a request has no cost."""


class _Uncounted(_Unpriced):
    """Its price is known, but not what it used."""


CallsByTrace = Mapping[int, list[Usage]]


def calls_by_trace(reader: Reader, chosen: Filter) -> CallsByTrace:
    """The calls of those requests that made several, since `requests` names only the last model."""
    calls, several = defaultdict(list), chosen.where(compare("model_calls", ">", 1))
    for trace, *usage in reader.model_calls(several).iter_rows():
        calls[trace].append(Usage(*usage))
    return calls


def mean_cost(
    successes: pl.DataFrame,
    weights: Floats | None,
    prices: Prices,
    own: Price | None,
    calls: CallsByTrace,
) -> tuple[Figure | None, str | None]:
    """And why there is none, or what it leaves out. A variant's `own` price replaces any other."""
    if not prices:
        return None, None
    if successes.is_empty():
        return None, "No cost: no request succeeded."
    by_tokens = own is None or own.counts_tokens
    if by_tokens and not successes["model_calls"].sum():
        return None, "No cost: no model call was recorded; give the variant a price per request."
    models = {*successes["model"], *(call.model for each in calls.values() for call in each)}
    known = {model: prices.of_model(model) for model in models}
    costs = np.full(len(successes), np.nan)
    unpriced, uncounted = set(), set()
    for row, (trace, count, *totals) in enumerate(successes.select(USAGE).iter_rows()):
        usage = Usage(*totals)._replace(calls=count)
        try:
            if own:
                costs[row] = _cost_of(usage, own, 1)
            else:
                parts = _by_model(usage, calls.get(trace, []))
                costs[row] = sum(_cost_of(part, known[part.model], part.calls) for part in parts)
        except _Uncounted as why:
            uncounted.add(str(why))
        except _Unpriced as why:
            unpriced.add(str(why))
    if unpriced:
        return None, f"No cost: no price for {listed(sorted(unpriced))}."
    has_cost = ~np.isnan(costs)
    missing = len(costs) - int(has_cost.sum())
    left_out = f"{counted(missing, 'request')} {' or '.join(sorted(uncounted))}"
    if missing > _MOST_UNCOUNTED * len(costs):
        return None, f"No cost: {left_out}; give the variant a price per request."
    notes = [f"The cost leaves out {left_out}."] if missing else []
    cached = successes.filter(pl.col("cached_tokens") > 0)["model"].unique()
    if any(p and p.counts_tokens and p.cached is None for p in (own or known[m] for m in cached)):
        notes.append("Cached tokens have no price of their own, so they count as input.")
    weights = None if weights is None else weights[has_cost]
    return _mean(costs[has_cost] * COST_PER, weights, by_tokens), " ".join(notes) or None


def _mean(costs: Floats, weights: Floats | None, varies: bool) -> Figure:
    """On a scale from nothing to the dearest request that was seen."""
    dearest = float(costs.max())
    if not (varies and dearest):
        return Figure(dearest, dearest, dearest, len(costs))
    mean = mean_estimate(costs / dearest, weights)
    low, high = (None if end is None else end * dearest for end in (mean.low, mean.high))
    return Figure(mean.value * dearest, low, high, mean.count)


def _by_model(request: Usage, calls: list[Usage]) -> list[Usage]:
    """Calls are believed only where they add up to the request."""
    if request.calls <= 1:
        return [request] * request.calls
    if len(calls) >= request.calls and {call.model for call in calls} == {request.model}:
        return [request]
    # Two instrumentations may each have recorded a call, side by side.
    for each in (
        calls,
        list({(call.input_tokens, call.output_tokens): call for call in calls}.values()),
    ):
        if len(each) == request.calls and _tokens(each) == _tokens([request]):
            return each
    raise _Uncounted("had calls whose tokens cannot be told apart by model")


def _tokens(calls: list[Usage]) -> list[int]:
    counts = ((call.input_tokens, call.cached_tokens, call.output_tokens) for call in calls)
    return [sum(filter(None, kind)) for kind in zip(*counts, strict=True)]


def _cost_of(usage: Usage, price: Price | None, times: int) -> float:
    model = usage.model or 'an unnamed model (the pattern "*" fits it)'
    if price is None:
        raise _Unpriced(model)
    lacks_input = price.input and usage.input_tokens is None
    if usage.calls and (lacks_input or (price.output and usage.output_tokens is None)):
        raise _Uncounted("reported no token counts")
    cost = price.of(
        usage.input_tokens or 0, usage.cached_tokens or 0, usage.output_tokens or 0, times
    )
    if cost is None:
        raise _Unpriced(f"the {'input' if price.input is None else 'output'} tokens of {model}")
    return cost
