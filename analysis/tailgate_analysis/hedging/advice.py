"""Weighs hedging one step: the curve, a delay to use or the reason for none, and the caveats."""

import math
from collections.abc import Container
from dataclasses import replace

import numpy as np

from tailgate.durations import format_ms, parse_ms
from tailgate_analysis.hedging.calls import Calls, Hedgeable
from tailgate_analysis.hedging.copies import FEWEST_ALIKE
from tailgate_analysis.hedging.curve import Curve
from tailgate_analysis.hedging.measured import measure
from tailgate_analysis.hedging.model import Hedging, Point, Reason
from tailgate_analysis.stats import fewest_for
from tailgate_analysis.stats import percentile as percentile_of
from tailgate_analysis.text import counted
from tailgate_analysis.verdicts import mostly_failed
from tailgate_budgets import Budget, TailgateError
from tailgate_budgets.model import MAX
from tailgate_budgets.prices import Prices

LEAST_GAIN = 0.05

_LONGEST_DELAY_MS = 86_400_000
_MANY_COPIES = 0.3
_MOST_STEPS_TRIED = 12


def typed_hedge(argument: str, steps: Container[str]) -> tuple[str, float | None]:
    """The step and delay in `STEP=300ms`, or in `STEP` alone."""
    step, has_delay, delay = argument.rpartition("=")
    if not has_delay or argument in steps:
        return argument.strip(), None
    return step.strip(), typed_delay(delay)


def typed_delay(text: str) -> float:
    try:
        delay_ms = 0 if text.strip() == "0" else parse_ms(text)
    except ValueError as error:
        raise TailgateError(f"the hedge's delay {error}") from None
    if delay_ms > _LONGEST_DELAY_MS:
        raise TailgateError('a hedge\'s delay must be under a day; write one like "300ms"')
    return delay_ms


def weigh(
    hedgeable: Hedgeable,
    step: str,
    budget: Budget,
    delay_ms: float | None = None,
    prices: Prices | None = None,
) -> Hedging:
    """`budget` is the line that is asked about, as `Study.budget` gives it."""
    replay, prices = hedgeable.replay, prices or Prices()
    metric, percentile = budget.metric, budget.percentile or MAX
    node = hedgeable.entries(step)
    known = ~np.isnan(replay.sample.metric(metric))
    if not known.any():
        raise TailgateError(
            f"no request of {replay.action!r} has a first token; ask about the duration"
        )
    hedges = hedgeable.hedges(node)
    plain = np.ones(len(replay.sample), np.bool_)
    plain[hedges["request"].to_numpy()] = False
    node = node[plain[hedgeable.place[replay.request[node]]]]
    requests = int((plain & known).sum())

    curve = None
    if len(node) >= FEWEST_ALIKE and requests >= fewest_for(min(percentile, 99.9) / 100):
        curve = Curve(Calls(hedgeable, node), plain, budget, prices)
        curve = curve if curve.copies.covered else None
    measured = measure(hedges, replay.sample, metric, percentile, curve)
    found = Hedging(
        *(replay.action, hedgeable.name_for(step), metric, percentile),
        budget_ms=budget.target if math.isfinite(budget.target) else None,
        streams=curve is not None and bool(curve.calls.streams.mean() > 0.5),
        requests=requests,
        calls=len(node),
        outcome="already_on" if measured else "unclear",
        reason=None if measured else "few_calls",
        measured=measured,
        currency=prices.currency,
    )
    return found if curve is None else _advised(found, curve, step, delay_ms, prices)


def _advised(
    found: Hedging, curve: Curve, step: str, delay_ms: float | None, prices: Prices
) -> Hedging:
    asked = None if delay_ms is None else curve.point(delay_ms)
    offered = [curve.point(delay) for delay in curve.delays()]
    never = curve.point(None)
    best = _best(offered, never)
    reason: Reason | None = None
    if _is_queue(curve.calls):
        reason = "queue"
    elif best is None:
        reason = _why_not(curve, offered[0], never)
    elif mostly_failed(curve.sample) or not curve.surely_gains(best):
        reason = "uncertain"
    recommended = None if reason else best
    running = found.measured and found.measured.predicted
    points = {point.delay_ms or 0: point for point in (running, *offered, asked) if point}
    return replace(
        found,
        outcome="unclear" if reason == "uncertain" else "no_help" if reason else "helps",
        reason=reason,
        curve=(*(points[delay] for delay in sorted(points)), never),
        recommended=recommended,
        asked=asked,
        assumptions=_assumptions(found, curve, never, prices),
        warnings=_warnings(found, curve, step, asked or recommended),
    )


def _price(point: Point) -> float:
    """One per cent more calls must buy one per cent less time."""
    return point.predicted_ms * (1 + point.extra_calls)


def _best(offered: list[Point], never: Point) -> Point | None:
    """Of the delays that pay, one that meets the budget if any does; of equals, the latest."""
    enough = (1 - LEAST_GAIN) * never.predicted_ms
    paying = [p for p in offered if p.predicted_ms <= enough and _price(p) < _price(never)]
    return min(reversed(paying), key=lambda p: (p.verdict != "ok", _price(p)), default=None)


def _why_not(curve: Curve, at_once: Point, never: Point) -> Reason:
    """Which likeness between a call and its copy takes most of the gain away."""
    no_spells, unrelated = (
        curve.with_copies(0, curve.copies.at_any_time(by_size)) for by_size in (True, False)
    )
    if unrelated > (1 - LEAST_GAIN) * never.predicted_ms:
        return "elsewhere"
    shares: dict[Reason, float] = {
        "too_costly": never.predicted_ms - at_once.predicted_ms,
        "slow_spells": at_once.predicted_ms - no_spells,
        "long_answers": no_spells - unrelated,
    }
    return max(shares, key=shares.__getitem__)


def _waits(calls: Calls) -> np.ndarray:
    return calls.replay.is_step("queue") | calls.replay.flag("has_depth")


def _is_queue(calls: Calls) -> bool:
    return bool(_waits(calls)[calls.node].mean() > 0.5)


def _assumptions(found: Hedging, curve: Curve, never: Point, prices: Prices) -> tuple[str, ...]:
    said = [
        "A copy takes as long as a call of the same kind, model and token counts did within about "
        f"{format_ms(curve.copies.reach_ms())}. A shorter spell, or an input that is slow for "
        "another reason, would slow the copy too, and cannot be seen here.",
        "Copies slow nothing else down.",
    ]
    if found.streams:
        said.append("The stream's first token wins, and the rest takes as long as it did.")
    if never.extra_tokens is not None:
        whole = "its prompt" if found.streams else "its prompt and its whole answer"
        said.append(f"A copy is billed for {whole}.")
    if never.extra_cost is not None and prices.note:
        said.append(f"Prices: {prices.note}")
    return tuple(said)


def _warnings(found: Hedging, curve: Curve, step: str, point: Point | None) -> tuple[str, ...]:
    calls, replay, said = curve.calls, curve.calls.replay, []
    if step != found.step:
        said.append(f"{step!r} cannot be sent alone, so this hedges the whole model call.")
    waits = _waits(calls)
    first_wait = np.full(len(replay.requests), np.inf)
    np.minimum.at(first_wait, replay.request[waits], replay.start[waits])
    follows_wait = first_wait[replay.request[calls.node]] <= replay.start[calls.node]
    if _is_queue(calls):
        said.append("This step is a queue: copies would lengthen it, which these figures omit.")
    elif calls.holds(waits).mean() > 0.1:
        said.append(
            "This step waits in a queue, and so would its copies. They lengthen that queue, which "
            "these figures omit: hedge only with capacity to spare, or to another replica."
        )
    elif follows_wait.mean() > 0.1:
        said.append(
            "This step runs after a queue. If it holds that queue's slot, a copy is one more call "
            "than the slots allow, and these figures omit the load."
        )
    if point and point.extra_calls > _MANY_COPIES:
        said.append(
            f"This sends {point.extra_calls:.0%} more calls; check capacity and rate limits first."
        )
    if mostly_failed(curve.sample):
        said.append("Most requests did not succeed, so their speed proves nothing.")
    if (rare := len(calls) - curve.copies.covered) > len(calls) / 20:
        said.append(f"{counted(rare, 'call')} of rare kinds are taken to gain nothing.")
    return tuple(said)


def likeliest_step(hedgeable: Hedgeable, budget: Budget) -> str | None:
    """A step that is hedged already, or else the one whose slow calls cost the action most."""
    sample, excess, hedged = hedgeable.replay.sample, {}, {}
    for step in hedgeable.steps[:_MOST_STEPS_TRIED]:
        node = hedgeable.entries(step)
        if len(hedgeable.hedges(node)):
            # A hedge's own span may be a step that has no calls from before it to predict from.
            hedged[step] = len(np.unique(hedgeable.replay.request[node]))
        elif len(node) and not _is_queue(calls := Calls(hedgeable, node)):
            usual = np.minimum(calls.answer_ms, np.median(calls.answer_ms))
            times = calls.requests_with(usual).metric(budget.metric)
            excess[step] = percentile_of(times, budget.percentile or MAX, sample.weights) or 0
    if hedged:
        return max(hedged, key=hedged.__getitem__)
    return min(excess, key=excess.__getitem__, default=None)
