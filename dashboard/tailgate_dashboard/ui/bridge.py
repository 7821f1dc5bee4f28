"""A bridge from the old percentile to the new, a step at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate

from tailgate_analysis.change import Comparison, SpanChange, Stack, StepChange, change_interval
from tailgate_analysis.text import counted, show_change, show_value
from tailgate_analysis.traces import Request
from tailgate_budgets.model import percentile_key
from tailgate_dashboard.markup import Content, Html, link, muted, tag
from tailgate_dashboard.ui.bars import marker, percent, stretch
from tailgate_dashboard.ui.blocks import as_sentence
from tailgate_dashboard.ui.steps import FOLDED, Palette

_MOST_STEPS = 8
_NEGLIGIBLE = 0.02  # of all the movement
_BUDGET_REACH = 2  # a budget further off than this many bridges would squeeze the steps flat
_SAME_CALLS = 0.9
_FRAMES = 3
_CAUSES = {
    "slower": "Slower",
    "more_tokens": "More tokens",
    "more_calls": "More calls",
    "more_load": "More load",
    "knock_on": "Knock-on",
    "blocked_loop": "Blocked loop",
    "retries": "Retries",
}

_Href = Callable[[Request], str | None]


@dataclass(frozen=True)
class _Scale:
    low: float
    high: float
    budget: float | None  # None when it is off the scale

    def __call__(self, ms: float) -> float:
        return (ms - self.low) / (self.high - self.low)


def bridge(
    comparison: Comparison,
    palette: Palette,
    names: tuple[str, str],
    href: _Href = lambda request: None,
) -> Html:
    """`names` are those of the two sides. Empty if one of them has no request."""
    old, new = comparison.baseline_ms, comparison.candidate_ms
    if old is None or new is None:
        return Html()
    named, folded = _fold(comparison)
    changes = [step.change_ms for step in named]
    if folded:
        changes.append(sum(step.change_ms for step in folded))
    levels = list(accumulate(changes, initial=old))
    scale = _scale(comparison, [*levels, new], old)
    rank = percentile_key(comparison.percentile)
    culprit = (
        comparison.verdict == "regression" and comparison.root_cause and comparison.root_cause.step
    )

    def total(name: str, ms: float, words: Content, *marks: Html | None) -> Html:
        bar = tag("i.level.cut" if scale.low else "i.level", style=f"width:{percent(scale(ms))}")
        return _row("total", tag("b", name, " ", rank), [bar, *marks], show_value(ms), words, scale)

    label = f"budget {show_value(scale.budget)}"
    budget = marker("span.limit-label", scale(scale.budget), label) if scale.budget else None
    rows = [total(names[0], old, None, marker("i.joint", scale(old)), budget)]
    for step, start, end in zip([*named, None], levels, levels[1:], strict=False):
        place = stretch(*sorted((scale(start), scale(end))))
        colour = palette[step.step] if step else FOLDED
        bar = tag(
            "i.rise" if end >= start else "i.rise.fall", style=f"{place};background-color:{colour}"
        )
        name = palette.label(step.step) if step else muted(counted(len(folded), "smaller step"))
        is_root = step is not None and step.step == culprit
        marks = [bar, marker("i.joint", scale(end))]
        words = _cause(step, is_root, href) if step else None
        rows.append(
            _row("root" if is_root else "", name, marks, show_change(end - start), words, scale)
        )
    rows.append(total(names[1], new, _change(comparison), _whisker(comparison, old, scale)))
    return tag("div.bridge", rows, tag("small", _key(comparison, scale)))


def _fold(comparison: Comparison) -> tuple[list[StepChange], list[StepChange]]:
    steps = comparison.steps[:: -1 if (comparison.change_ms or 0) < 0 else 1]
    root = comparison.root_cause and comparison.root_cause.step
    least = _NEGLIGIBLE * sum(abs(step.change_ms) for step in steps)
    ranked = sorted(steps, key=lambda step: (step.step != root, -abs(step.change_ms)))
    kept = {
        step.step
        for step in ranked[:_MOST_STEPS]
        if step.step == root or step.presence != "both" or abs(step.change_ms) > least
    }
    folded = [step for step in steps if step.step not in kept]
    return (steps, []) if len(folded) == 1 else ([s for s in steps if s.step in kept], folded)


def _scale(comparison: Comparison, levels: list[float], old: float) -> _Scale:
    low, high = min(levels), max(levels)
    span = max(high - low, high / 10, 1e-6)  # a trifling change must not fill the chart
    ends = [old + ms for ms in (comparison.low_ms, comparison.high_ms) if ms is not None]
    low, high = max(min([low, *ends]), low - span, 0), min(max([high, *ends]), high + span)
    span = max(span, high - low)
    budget = comparison.target_ms
    if budget and low - _BUDGET_REACH * span <= budget <= high + _BUDGET_REACH * span:
        low, high = min(low, budget), max(high, budget)
        span = max(span, high - low)
    else:
        budget = None
    start = min(low, high - span) - span / 4
    return _Scale(start if start > span / 4 else 0, high + span / 25, budget)


def _row(kind: str, name: Html, marks: Content, value: str, words: Content, scale: _Scale) -> Html:
    line = scale.budget and marker("i.limit", scale(scale.budget))
    return tag(
        f"div.bridge-row.{kind}".rstrip("."),
        tag("span.called", name),
        tag("span.number", value),
        tag("div.track", marks, line or None),
        tag("div.words", words),
    )


def _whisker(comparison: Comparison, old: float, scale: _Scale) -> Html | None:
    low, high = comparison.low_ms, comparison.high_ms
    if low is None and high is None:
        return None
    start, end = 0 if low is None else scale(old + low), 1 if high is None else scale(old + high)
    kind = "i.whisker.open" if high is None or end > 1 else "i.whisker"
    return tag(f"{kind}.open-left" if start <= 0 else kind, style=stretch(start, end))


def _change(comparison: Comparison) -> Content:
    is_bounded = comparison.low_ms is not None or comparison.high_ms is not None
    interval = f"{comparison.confidence * 100:.4g}% interval {change_interval(comparison)}"
    words = interval if is_bounded else "too few requests for an interval"
    return tag("b", show_change(comparison.change_ms or 0)), muted(" in all; ", words)


def _cause(step: StepChange, is_root: bool, href: _Href) -> Content:
    label = _CAUSES[step.cause] if step.cause else None
    if is_root:
        label = "Root cause" if label else "Largest share"
    reason = step.reason and as_sentence(step.reason)
    unproven = muted("Not measurably worse.") if step.change_ms > 0 else None
    return [
        label and [tag("span.chip.breach" if is_root else "span.chip.no_data", label), " "],
        reason or unproven,
        (tag("small", _span(span)) for span in step.spans),
        _stack(step.stack, href) if step.stack else None,
    ]


def _stack(stack: Stack, href: _Href) -> Html:
    address = href({"trace_id": stack.trace_id, "span_id": stack.span_id})
    trace = link(address, "Its stacks →") if address else ["Trace ", tag("code", stack.trace_id)]
    return tag("small", "Sampled in ", tag("code", " › ".join(stack.frames[-_FRAMES:])), " ", trace)


def _span(span: SpanChange) -> Content:
    times = f"{show_value(span.baseline_ms)} to {show_value(span.candidate_ms)}"
    counts = span.baseline_calls, span.candidate_calls
    was, now = (f"{count:.2g}" if count < 10 else f"{count:,.0f}" for count in counts)
    calls = f", and {was} to {now} calls" if min(counts) < _SAME_CALLS * max(counts) else ""
    where = f"from {span.service} to {span.callee}" if span.callee else f"of {span.service}"
    return "Span ", tag("code", span.name), f" {where}: {times}{calls} a request"


def _key(comparison: Comparison, scale: _Scale) -> str:
    words = ["The steps' shares sum to the change; the whisker is its interval."]
    if scale.low:
        words.append(f"The scale starts at {show_value(scale.low)}.")
    if comparison.target_ms and scale.budget is None:
        words.append(f"The budget, {show_value(comparison.target_ms)}, is off the scale.")
    return " ".join(words)
