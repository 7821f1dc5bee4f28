"""How fast each budget's allowance of slow or failed requests is being spent."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from tailgate_analysis.error_budgets import allowance
from tailgate_analysis.selection import Traffic
from tailgate_budgets import Budget
from tailgate_budgets.model import BurnRule, own_lines

_FEWEST_BAD = 5  # at p99.9, one slow request in fifty would otherwise be a burn rate of 20


@dataclass(frozen=True)
class Window:
    requests: int
    bad: int
    share: float | None  # of bad requests, weighted for sampling
    rate: float | None  # 1 spends exactly what the budget allows


@dataclass(frozen=True)
class Burn:
    budget: Budget
    rule: BurnRule
    long: Window
    short: Window

    @property
    def is_firing(self) -> bool:
        is_enough = self.long.requests >= self.rule.min_requests and self.long.bad >= _FEWEST_BAD
        return is_enough and min(self.long.rate or 0, self.short.rate or 0) >= self.rule.factor

    @property
    def is_calm(self) -> bool:
        """Well below firing, so that a rate near the factor does not flap. Silence is not calm."""
        if self.short.rate is None or self.long.rate is None:
            return False
        half = self.rule.factor / 2
        if self.short.requests >= self.rule.min_requests and self.short.rate <= min(half, 1):
            return True
        return max(self.long.rate, self.short.rate) < half


def burn_rates(traffic: Traffic, action: str, now: datetime) -> list[Burn]:
    """For each rule, and each own budget of the action or a segment that allows bad requests."""
    segments = dict.fromkeys(line.segment for line in traffic.budgets.with_segments(action))
    return [burn for name in segments for burn in _burns(traffic.of_segment(name), action, now)]


def _burns(traffic: Traffic, action: str, now: datetime) -> list[Burn]:
    rules = traffic.declarations.burn_rates
    lines = list(filter(allowance, own_lines(traffic.budgets.of(action, traffic.segment))))
    if not rules or not lines:
        return []
    lengths = {ms for rule in rules for ms in (rule.long_ms, rule.short_ms)}
    windows = {}
    for ms in lengths:
        since = now - (length := timedelta(milliseconds=ms))
        found = traffic.reader.spending(
            traffic.filter(action).between(since, now), lines, since, length
        )
        totals = {place: figures for place, _, *figures in found.rows()}
        for place, line in enumerate(lines):
            windows[line, ms] = _window(line, *totals.get(place, (0, 0, 0, 0)))
    return [
        Burn(line, rule, windows[line, rule.long_ms], windows[line, rule.short_ms])
        for line in lines
        for rule in rules
    ]


def _window(line: Budget, requests: int, weight: float, bad: int, bad_weight: float) -> Window:
    if not requests:
        return Window(0, 0, None, None)
    share = bad_weight / weight
    return Window(requests, bad, share, round(share / allowance(line), 9))
