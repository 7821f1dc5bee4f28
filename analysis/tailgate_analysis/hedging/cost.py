"""What second copies would be billed."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from tailgate_analysis.hedging.calls import Calls
from tailgate_analysis.stats import Floats
from tailgate_budgets.prices import Prices


@dataclass(frozen=True)
class Bill:
    """For each call's copy, at most: its prompt, and unless it is a stream its whole answer."""

    tokens: Floats | None
    money: Floats | None


def bill(calls: Calls, prices: Prices) -> Bill:
    call = calls.billed["call"].to_numpy()
    has_counts = calls.billed["input_tokens"].count() > len(call) / 2
    counts = pl.col("input_tokens", "cached_tokens", "output_tokens").cast(pl.Float64)
    billed = calls.billed.with_columns(counts.fill_null(counts.mean()).fill_null(0)).with_columns(
        pl.col("cached_tokens") * calls.billed["cached_tokens"].is_not_null(),
        pl.col("output_tokens") * ~calls.streams[call],
    )
    tokens = (billed["input_tokens"] + billed["output_tokens"]).to_numpy()
    by_model = {model: prices.of_model(model) for model in billed["model"].unique()}
    money = [
        price.of(*used) if price and (has_counts or not price.counts_tokens) else None
        for model, *used in billed.select("model", counts).iter_rows()
        for price in [by_model[model]]
    ]
    is_priced = bool(money) and None not in money
    return Bill(
        np.bincount(call, tokens, len(calls)).astype(float) if has_counts else None,
        np.bincount(call, np.array(money), len(calls)).astype(float) if is_priced else None,
    )
