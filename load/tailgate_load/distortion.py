"""Decides whether the generator kept to its schedule well enough to be believed."""

from collections import Counter

import numpy as np

from tailgate_analysis.stats import percentile
from tailgate_analysis.text import counted, show_value
from tailgate_load.generator import Generator
from tailgate_load.log import Log
from tailgate_load.targets.exchange import ABANDONED, OUT_OF_RESOURCES

_HARMLESS_LAG_MS = 5
_HARMLESS_SHARE_OF_LATENCY = 0.05
_LEAST_SHARE_OF_RATE = 0.95
_MOST_ABANDONED = 0.01
_RELIEF = "lower the rate, or give the generator a core of its own"


def lag_p99_ms(log: Log) -> float:
    return percentile(log.lags_ms(), 99) or 0.0


def find_distortion(generator: Generator) -> str | None:
    """A cause and the next step, or None for a run that can be reported."""
    plan, log = generator.plan, generator.measured
    errors = Counter(log.errors.values())
    if generator.ending == "in_flight":
        return (
            f"{plan.max_in_flight:,} requests were in flight, so the generator stopped sending; "
            "lower the rate, or raise --max-in-flight"
        )
    if generator.ending == "behind":
        return f"the generator fell far behind its schedule; {_RELIEF}"
    if short := errors[OUT_OF_RESOURCES]:
        return (
            f"the generator had no socket or thread for {counted(short, 'request')}; "
            "lower the rate or --timeout, or raise `ulimit -n`"
        )
    if (lag := lag_p99_ms(log)) > (allowed := plan.max_lag_ms or _harmless_lag_ms(log)):
        return (
            f"the generator sent {show_value(lag)} late at p99, and {show_value(allowed)} is "
            f"allowed; {_RELIEF}, or allow more with --max-lag"
        )
    planned_s = (log.due_ns[-1] - generator.start_ns) / 1e9
    taken_s = (log.sent_ns[-1] - generator.start_ns) / 1e9
    if taken_s > 1 and planned_s < _LEAST_SHARE_OF_RATE * (taken_s - _HARMLESS_LAG_MS / 1e3):
        return f"the generator reached only {planned_s / taken_s:.0%} of the rate; {_RELIEF}"
    if errors[ABANDONED] > _MOST_ABANDONED * len(log):
        return (
            f"{counted(errors[ABANDONED], 'unfinished request')} had to be abandoned, which cuts "
            "off the tail; after one Ctrl-C, wait for them"
        )
    return None


def _harmless_lag_ms(log: Log) -> float:
    """Lag is part of every figure, so it must be small beside the quickest that a budget names."""
    waits = np.fmin(log.durations_ms(), np.array(log.first_output_ms)) - log.lags_ms()
    return max(_HARMLESS_LAG_MS, _HARMLESS_SHARE_OF_LATENCY * (percentile(waits, 95) or 0))
