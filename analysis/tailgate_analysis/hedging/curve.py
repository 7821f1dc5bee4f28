"""The action's percentile for each delay: every call races its copy, and requests are replayed."""

import math

import numpy as np

from tailgate.internal import Allowance
from tailgate_analysis.hedging.calls import Calls
from tailgate_analysis.hedging.copies import Copies
from tailgate_analysis.hedging.cost import bill
from tailgate_analysis.hedging.model import PER_REQUESTS, Point
from tailgate_analysis.stats import (
    TAIL,
    Distribution,
    Estimate,
    Flags,
    Floats,
    Signal,
    find_shifts,
    level_changes,
    percentile_estimate,
)
from tailgate_analysis.stats import percentile as percentile_of
from tailgate_analysis.text import rounded_up
from tailgate_analysis.verdicts import Verdict, mostly_failed
from tailgate_budgets import Budget
from tailgate_budgets.model import MAX
from tailgate_budgets.prices import Prices

_QUANTILES = (0.25, 0.5, 0.7, 0.8, 0.85, 0.9, 0.93, 0.95, 0.97, 0.99)
_WIDEST_STEP = 2  # between neighbouring delays
_CAPS = (0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1.0)
_CAP_ROOM = 1.5  # over the share of calls that are due a copy, as those come in clusters
_BLOCKS, _RESAMPLES = 24, 200


class Curve:
    def __init__(self, calls: Calls, rows: Flags, budget: Budget, prices: Prices) -> None:
        """Only `rows` of the replay's sample are judged."""
        self.calls, self.copies = calls, Copies(calls)
        self.metric, self.percentile = budget.metric, budget.percentile or MAX
        self._ceiling_ms = budget.target
        self._rows = rows & ~np.isnan(calls.replay.sample.metric(self.metric))
        self.sample = calls.replay.sample[self._rows]
        # A part's percentile is a little off that of all the requests, before and after.
        whole = calls.replay.traffic.measured(calls.replay.action, self.metric)
        observed, replayed = (
            percentile_of(each.metric(self.metric), self.percentile, each.weights)
            for each in (whole, self.sample)
        )
        self._anchor = observed / replayed if rows.all() and observed and replayed else 1
        self._before = self.sample.metric(self.metric) * self._anchor
        self._levels = levels_of(self._before, self.percentile)
        self._bill = bill(calls, prices)
        self._weight = calls.replay.sample.weight[calls.request]
        self._per_requests = PER_REQUESTS / calls.replay.sample.weight[rows].sum()
        self._runs: dict[tuple[float | None, float], Floats] = {}

    def delays(self) -> list[float]:
        """Round ones, at quantiles of the calls' times and across the gaps between them."""
        at = np.quantile(self.calls.answer_ms, _QUANTILES).clip(0.01)
        counts = np.ceil(np.log(at[1:] / at[:-1]) / np.log(_WIDEST_STEP)).clip(1, 4).astype(int)
        filled = [np.geomspace(*each) for each in zip(at, at[1:], counts + 1, strict=False)]
        return sorted({0.0, *map(rounded_up, np.concatenate(filled))})

    def point(self, delay_ms: float | None, max_extra: float | None = None) -> Point:
        if max_extra is None:
            max_extra = self._cap_for(delay_ms)
        sent = self._sent(delay_ms, max_extra)
        if sent.any() and delay_ms is not None:
            runs = self._raced(delay_ms, sent, self.copies.near(delay_ms))
        else:
            runs = self._before[None]
        self._runs[delay_ms, max_extra] = runs
        pooled = self._pooled(runs)
        value = pooled.quantile(self.percentile / 100)
        each = [
            percentile_estimate(
                Distribution(run, self.sample.weights), self.percentile, self._levels
            )
            for run in runs
        ]
        low, high = _mean_bounds(each, value)

        def spent(amounts: Floats | None) -> float | None:
            if amounts is None:
                return None
            return float((amounts * self._weight)[sent].sum() * self._per_requests)

        return Point(
            *(delay_ms, max_extra, value, low, high),
            *(pooled.quantile(0.5), pooled.quantile(0.99)),
            extra_calls=float(np.average(sent, weights=self._weight)),
            extra_tokens=spent(self._bill.tokens),
            extra_cost=spent(self._bill.money),
            verdict=self._verdict(low, high),
        )

    def with_copies(self, delay_ms: float, copies: Floats) -> float:
        """The percentile if copies took these times."""
        runs = self._raced(delay_ms, self.calls.answer_ms > delay_ms, copies)
        return self._pooled(runs).quantile(self.percentile / 100)

    def surely_gains(self, point: Point) -> bool:
        """Whether the gain survives resampling the window's consecutive blocks."""
        runs = self._runs[point.delay_ms, point.max_extra]
        before, count = self._before, len(self.sample)
        block = np.arange(count) * min(_BLOCKS, count) // count
        shares = np.bincount(block) / count
        times = np.random.default_rng(0).multinomial(len(shares), shares, _RESAMPLES)

        def resampled(values: Floats) -> Floats:
            order = np.argsort(values)
            row = order % count
            weights = ((each[block[row]] * self.sample.weight[row]).cumsum() for each in times)
            ranks = [np.searchsorted(w, w[-1] * self.percentile / 100) for w in weights]
            return values[order[ranks]]

        return bool(np.quantile(resampled(before) - resampled(runs.ravel()), TAIL) > 0)

    def _cap_for(self, delay_ms: float | None) -> float:
        if delay_ms is None:
            return 0
        due = np.average(self.calls.answer_ms > delay_ms, weights=self._weight)
        return next((cap for cap in _CAPS if cap >= _CAP_ROOM * due), 1.0)

    def _sent(self, delay_ms: float | None, max_extra: float) -> Flags:
        """The calls that get a copy, under the SDK's own cap."""
        sent = np.zeros(len(self.calls), np.bool_)
        if delay_ms is not None:
            due = np.flatnonzero(self.calls.answer_ms > delay_ms)
            allowance = Allowance(max_extra)
            for call, since in zip(due.tolist(), np.diff(due, prepend=-1).tolist(), strict=True):
                allowance.earn(since)
                sent[call] = allowance.spend()
        return sent

    def _raced(self, delay_ms: float, sent: Flags, copies: Floats) -> Floats:
        """For each row of copies' times, the metric of every request."""
        calls, second = self.calls, delay_ms + copies
        # Once the first attempt has failed, the caller waits for the copy.
        wins = sent & np.where(calls.failed, np.isfinite(second), second < calls.answer_ms)
        answers = np.where(wins, second, calls.answer_ms)
        runs = [calls.requests_with(row).metric(self.metric)[self._rows] for row in answers]
        return np.array(runs) * self._anchor

    def _pooled(self, runs: Floats) -> Distribution:
        weights = self.sample.weights
        return Distribution(runs.ravel(), None if weights is None else np.tile(weights, len(runs)))

    def _verdict(self, low: float | None, high: float | None) -> Verdict | None:
        if math.isinf(self._ceiling_ms):
            return None
        if low is not None and low > self._ceiling_ms:
            return "breach"
        holds = high is not None and high <= self._ceiling_ms and not mostly_failed(self.sample)
        return "ok" if holds else "unclear"


def levels_of(times: Floats, percentile: float) -> list[int]:
    return level_changes(find_shifts([Signal(times, percentile)]))


def _mean_bounds(runs: list[Estimate], value: float) -> tuple[float | None, float | None]:
    """Each run stands for one real run of this size, so its interval is of the right width."""
    lows = [run.low for run in runs if run.low is not None]
    highs = [run.high for run in runs if run.high is not None]
    return (
        min(float(np.mean(lows)), value) if len(lows) == len(runs) else None,
        max(float(np.mean(highs)), value) if len(highs) == len(runs) else None,
    )
