"""Proposes budgets from observed traffic."""

import math

import polars as pl

from tailgate.durations import format_ms
from tailgate_analysis.selection import Sample, Traffic
from tailgate_analysis.stats import Distribution, Floats
from tailgate_analysis.text import rounded_up
from tailgate_analysis.verdicts.proposed_rules import proposed_rules
from tailgate_budgets import Budget, TailgateError, render
from tailgate_budgets.writer import commented_rule

HEADROOM = 0.2

_MOST_ACTIONS = 50
_MOST_REQUESTS = 200_000
_MOST_STEPS = 12
_SMALLEST_STEP_SHARE = 0.002
_SMALLEST_CEILING_MS = 1  # below this, noise rules
_FEWEST_FOR_P99 = 1000
_FEWEST_REQUESTS = 20


def propose(
    traffic: Traffic, headroom: float = HEADROOM, most_requests: int = _MOST_REQUESTS
) -> list[Budget]:
    """Observed percentiles plus headroom, for the busiest actions and their larger steps."""
    samples = {
        action: traffic.detail(action, most_requests)
        for action in traffic.action_names[:_MOST_ACTIONS]
    }
    successful = {action: sample[sample.succeeded] for action, sample in samples.items()}
    if not any(map(len, successful.values())):
        reason = " ".join(traffic.scope.notes) or "None of the requests succeeded."
        raise TailgateError(f"there is no traffic to propose budgets from. {reason}")
    enough = min(_FEWEST_REQUESTS, max(map(len, successful.values())))
    return [
        line
        for action, sample in successful.items()
        if len(sample) >= enough
        for line in (*_lines(action, sample, headroom), *_calls(traffic, action, sample, headroom))
    ]


def proposal_text(traffic: Traffic, lines: list[Budget], headroom: float = HEADROOM) -> str:
    left_out = len(traffic.action_names) - len({line.action for line in lines})
    heading = [
        f"Proposed from: {traffic.scope.describe()}.",
        f"Each ceiling is what successful requests took, plus {headroom:.0%}, rounded up.",
        "Change them to what your users need.",
        *([f"Rare actions left out: {left_out}."] if left_out else []),
    ]
    if rules := proposed_rules(traffic):
        heading.append("The rules at the end are suggestions. To use one, remove its `#` marks.")
    environment = traffic.scope.environment
    shared = traffic.scope.counts.filter(pl.col("service").n_unique().over("action") > 1)
    text = render(
        lines,
        window=_as_window(traffic.declarations.window_ms),
        environment=None if environment in ("all", "none") else environment,
        heading="\n".join(heading),
        per_service=set(shared["action"]),
    )
    return text + "".join(commented_rule(*each) for each in rules)


def _as_window(ms: float) -> str:
    return f"{ms / 3.6e6:g}h" if ms % 3.6e6 == 0 else format_ms(ms)


def _calls(traffic: Traffic, action: str, sample: Sample, headroom: float) -> list[Budget]:
    """Only where a request may make several calls."""
    metrics = ("model_calls", "tool_calls")
    chosen = sample.filter.where(status="ok")
    counts = traffic.reader.requests(chosen, "weight", *metrics).fill_null(0).cast(pl.Float64)
    if counts.is_empty():
        return []
    weights = None if sample.weights is None else counts["weight"].to_numpy()
    observed = {
        metric: Distribution(counts[metric].to_numpy(), weights).quantile(0.95)
        for metric in metrics
    }
    if sum(observed.values()) <= 1:
        return []
    return [
        Budget(action, None, metric, 95.0, math.ceil(round(n * (1 + headroom), 6)), "count", "file")
        for metric, n in observed.items()
        if n
    ]


def _lines(action: str, sample: Sample, headroom: float) -> list[Budget]:
    means = sample.step_means()
    means.pop("other", None)
    larger = sorted(means, key=lambda step: -means[step])[:_MOST_STEPS]
    least = _SMALLEST_STEP_SHARE * sample.duration.mean()
    wanted: list[tuple[str | None, str, float, Floats]] = [
        (None, "duration", 95.0, sample.duration)
    ]
    if len(sample) >= _FEWEST_FOR_P99:
        wanted.append((None, "duration", 99.0, sample.duration))
    wanted += [(None, metric, 95.0, sample.metric(metric)) for metric in ("ttft", "time_per_token")]
    wanted += [
        (step, "duration", 95.0, sample.step(step, "wall"))
        for step, mean in means.items()
        if step in larger and mean >= least
    ]
    lines: list[Budget] = []
    for step, metric, percent, values in wanted:
        if len(distribution := Distribution(values, sample.weights)):
            observed = distribution.quantile(percent / 100)
            target = rounded_up(max(observed * (1 + headroom), _SMALLEST_CEILING_MS))
            lines.append(Budget(action, step, metric, percent, target, "ms", "file"))
    # A rare step can be slower than the action's p95, and the file's reader would warn of that.
    return [line for line in lines if line.step is None or line.target <= lines[0].target]
