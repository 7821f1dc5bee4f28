"""Finds the frontier, picks a variant, and says why each of the others lost."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tailgate_analysis.frontier.model import (
    COST_PER,
    Conclusion,
    Figure,
    Preference,
    Terms,
    Variant,
)
from tailgate_analysis.text import counted, listed, show_cost, show_value
from tailgate_budgets import TailgateError

_AXES: tuple[Preference, ...] = ("latency", "quality", "cost")
_FEWEST_TO_BEAT_OTHERS = 20
# Being 1% behind on one axis does not outweigh being over 3% ahead on another.
_SAME, _WORTH_HAVING = 0.01, 0.03
_ORDER = ("recommended", "meets", "unclear", "fails")
_BEST = {"cost": "the cheapest", "quality": "the best-scoring", "latency": "the fastest"}
_WORSE = {"cost": "costs more", "quality": "scores lower", "latency": "is slower"}
_BETTER = {"cost": "cheaper", "quality": "better", "latency": "faster"}


@dataclass(frozen=True)
class Choice:
    variants: list[Variant]
    verdict: Conclusion
    prefer: Preference
    summary: str
    more_requests: int | None = None


def choose(
    variants: Sequence[Variant], terms: Terms, prefer: Preference | None, currency: str | None
) -> Choice:
    marked = _with_frontier(variants)
    prefer = _preference(marked, terms, prefer)
    order = (prefer, *(axis for axis in ("quality", "cost", "latency") if axis != prefer))
    ranked = sorted(
        marked,
        key=lambda v: (_ORDER.index(v.outcome), not v.is_sound, *(_loss(v, a) for a in order)),
    )
    if len(ranked) == 1:
        return _alone(ranked[0], terms, prefer)
    if not (meeting := [each for each in ranked if each.outcome == "meets"]):
        return _without_winner(ranked, terms, prefer)
    best = (_unbeaten(meeting) or meeting)[0]
    others = [each for each in ranked if each is not best]
    nearly = "" if best is meeting[0] else f", to within {_SAME:.0%},"
    rivals = [each for each in others if each.outcome == "meets"]
    won = (
        f"{_BEST[prefer]}{nearly} of the {len(rivals) + 1} that meet"
        if rivals
        else "the only one that is sure to meet"
    )
    words = [f"Choose {best.label}: it is {won} {_wanted(terms)}.", _figures(best, terms, currency)]
    if close := [each.label for each in rivals if _overlap(best, each, prefer)]:
        words.append(f"Its {prefer} is not clearly apart from that of {_names(close)}.")
    hopeful = [
        v for v in others if v.outcome == "unclear" and _loss(v, prefer) < _loss(best, prefer)
    ]
    if hopeful:
        names = _names([each.label for each in hopeful])
        words.append(f"Perhaps {_BETTER[prefer]}, but not yet settled: {names}.")
    chosen = replace(best, outcome="recommended", reason=f"It is {won} every line.")
    lost = [replace(v, reason=_why_lost(v, best, order)) if v in rivals else v for v in others]
    return Choice([chosen, *lost], "recommended", prefer, " ".join(words))


def _loss(variant: Variant, axis: str) -> float:
    """Less is better, and what is unknown comes last."""
    figure: Figure | None = getattr(variant, axis)
    # A few scores among many requests say too little to rank it by.
    if figure is None or figure.requests < min(_FEWEST_TO_BEAT_OTHERS, variant.requests // 2):
        return math.inf
    return -figure.value if axis == "quality" else figure.value


def _beats(other: Variant, variant: Variant, axes: Sequence[str]) -> bool:
    """It is as good on every axis and better on one. An unknown figure is never beaten."""
    pairs = [(_loss(other, axis), _loss(variant, axis)) for axis in axes]
    if any(math.isinf(theirs) or math.isinf(own) for theirs, own in pairs):
        return False
    gains = [(own - theirs) / (max(abs(own), abs(theirs)) or 1) for theirs, own in pairs]
    return min(gains) >= 0 < max(gains) or (min(gains) >= -_SAME and max(gains) > _WORTH_HAVING)


def _unbeaten(variants: Sequence[Variant]) -> list[Variant]:
    axes = [axis for axis in _AXES if any(getattr(each, axis) for each in variants)]
    return [v for v in variants if not any(_beats(other, v, axes) for other in variants)]


def _with_frontier(variants: Sequence[Variant]) -> list[Variant]:
    fewest = min(_FEWEST_TO_BEAT_OTHERS, max(each.requests for each in variants))
    best = _unbeaten([v for v in variants if v.is_sound and v.latency and v.requests >= fewest])
    return [replace(each, on_frontier=each in best) for each in variants]


def _preference(variants: Sequence[Variant], terms: Terms, asked: Preference | None) -> Preference:
    """A floor says what is good enough, so the cheapest wins; without one, the best score."""
    meeting = [each for each in variants if each.outcome == "meets"]
    if asked:
        if lacking := [each for each in meeting if getattr(each, asked) is None]:
            cause = lacking[0].cost_note or "Give prices in prices.toml."
            raise TailgateError(
                f"cannot prefer {asked}: {lacking[0].label} has none. "
                + (cause if asked == "cost" else "Set scores with tailgate.score.")
            )
        return asked
    usual: tuple[Preference, ...] = ("cost", "quality") if terms.floor else ("quality", "cost")
    known = (axis for axis in usual if all(getattr(each, axis) for each in meeting or variants))
    return next(known, "latency")


def _overlap(one: Variant, other: Variant, axis: str) -> bool:
    first, second = sorted((getattr(one, axis), getattr(other, axis)), key=lambda f: f.value)
    return first.high is None or second.low is None or bool(first.high >= second.low)


def _why_lost(variant: Variant, best: Variant, order: Sequence[str]) -> str:
    for axis in order:
        if math.isinf(_loss(variant, axis)) and getattr(best, axis):
            return f"It meets every line too, but its {axis} is not known well enough."
        if _loss(variant, axis) > _loss(best, axis):
            hedge = ", though not clearly" if _overlap(variant, best, axis) else ""
            return f"It meets every line too, but {_WORSE[axis]}{hedge}."
    return "It meets every line too, with the same figures."


def _alone(only: Variant, terms: Terms, prefer: Preference) -> Choice:
    words = f"There is only one variant, {only.label}."
    if only.outcome == "meets":
        chosen = replace(only, outcome="recommended", reason="It meets every line.")
        return Choice([chosen], "recommended", prefer, f"{words} It meets {_wanted(terms)}.")
    verdict: Conclusion = "unclear" if only.outcome == "unclear" else "none"
    return Choice([only], verdict, prefer, f"{words} {only.reason}", only.more_requests)


def _without_winner(ranked: list[Variant], terms: Terms, prefer: Preference) -> Choice:
    unsettled = [each for each in ranked if each.outcome == "unclear"]
    if not unsettled:
        words = f"No variant meets {_wanted(terms)}."
        sound = [(v.latency.value, v.label) for v in ranked if v.is_sound and v.latency]
        if sound and min(sound)[0] > terms.latency.target:
            ms, label = min(sound)
            over = show_value(ms - terms.latency.target)
            words += f" The fastest, {label}, would have to lose {over}."
        return Choice(ranked, "none", prefer, words)
    words = f"Cannot tell yet whether any variant meets {_wanted(terms)}."
    if terms.budget_ms is None and terms.floor is None:
        words = "Cannot tell yet which variant to choose."
    counted_ones = [each for each in unsettled if each.more_requests]
    hopeful = [each for each in counted_ones if each.looks_good] or counted_ones
    if not hopeful:
        return Choice(ranked, "unclear", prefer, f"{words} {ranked[0].label}: {ranked[0].reason}")
    soonest = min(hopeful, key=lambda each: each.more_requests or 0)
    more = counted(soonest.more_requests or 0, "more request")
    outlook = "looks good enough" if soonest.looks_good else "probably falls short"
    words += f" {soonest.label} {outlook}; about {more} of it would settle it."
    return Choice(ranked, "unclear", prefer, words, soonest.more_requests)


def _wanted(terms: Terms) -> str:
    lines = []
    if terms.budget_ms is not None:
        room = f" with {terms.headroom * 100:g}% headroom" if terms.headroom else ""
        lines.append(f"the {terms.latency.label} budget of {show_value(terms.budget_ms)}{room}")
    if terms.floor:
        lines.append(f"the {terms.score} floor of {show_value(terms.floor.target, 'score')}")
    errors = f"the limit of {show_value(terms.errors.target, 'rate')} errors"
    *first, last = [*lines, "the action's other lines" if lines and terms.others else errors]
    return f"{', '.join(first)} and {last}" if first else last


def _figures(variant: Variant, terms: Terms, currency: str | None) -> str:
    latency, quality, cost = variant.latency, variant.quality, variant.cost
    parts = (
        latency and f"Its {terms.latency.label} is {show_value(latency.value)}",
        quality and f"its {terms.score} score {show_value(quality.value, 'score')}",
        cost and f"its cost {show_cost(cost.value, currency)} per {COST_PER:,} requests",
    )
    return ", ".join(part for part in parts if isinstance(part, str)) + "."


def _names(labels: Sequence[str]) -> str:
    """Labels may hold commas themselves."""
    return (
        listed(labels)
        if len(labels) == 1
        else f"{labels[0]} and {counted(len(labels) - 1, 'other')}"
    )
