"""A simulated sweep of the demo's chat, on a pool of model slots of its own."""

import heapq
import json

import numpy as np
import polars as pl

from tailgate import attributes as names
from tailgate_demo import scenario
from tailgate_demo.scenario import Floats
from tailgate_demo.traces import Traces, as_span_table

_NAME = "simulated-sweep"
_RATES = (2, 4, 6, 8, 10)
_REQUESTS = 400
_SLOTS = 8
_BEGAN_NS_AGO = 7 * 3600 * 10**9  # before the release that broke the budget
_APART_NS = 300 * 10**9


def simulate_sweep(now_ns: int) -> pl.DataFrame:
    rng = np.random.default_rng(1)
    due_s = np.sort(rng.uniform(0, _REQUESTS, _REQUESTS))  # at one a second
    runs = (
        _run(rng, rate, due_s / rate, now_ns - _BEGAN_NS_AGO + place * _APART_NS, now_ns)
        for place, rate in enumerate(_RATES)
    )
    resource = scenario.resource(scenario.RELEASES[1], next(iter(scenario.REGIONS)))
    resource[names.INSTANCE] = "load-test"  # a process of its own, with its own slots
    spans = pl.concat(runs).with_columns(
        resource=pl.lit(json.dumps(resource, separators=(",", ":")))
    )
    return as_span_table(spans)


def _run(rng: np.random.Generator, rate: int, due_s: Floats, began: int, now: int) -> pl.DataFrame:
    traces = Traces(rng, began + (due_s * 1e9).astype(np.int64))

    def draw(spread: scenario.Spread) -> Floats:
        return spread.many(rng, _REQUESTS)

    for step in ("auth", "cache", "embed", "ann_search"):
        traces.step(step, draw(scenario.STEPS[step]))
    prefill = draw(scenario.CHAT.input_tokens) * draw(scenario.SMALL.prefill_per_token)
    per_token = draw(scenario.SMALL.decode_per_token)
    decode = draw(scenario.CHAT.output_tokens) * per_token
    traces.step("queue", _waits(due_s * 1000 + traces.clock, prefill + decode))
    traces.step("prefill", prefill)
    first_output = traces.clock
    traces.step("decode", decode, tags={names.CALL_TIME_PER_TOKEN_MS: per_token})
    traces.step("post_processing", draw(scenario.STEPS["post_processing"]))
    tags = {
        names.FIRST_OUTPUT_MS: first_output,
        names.SCORE_PREFIX + scenario.QUALITY: rng.normal(
            scenario.SMALL.quality, scenario.QUALITY_SIGMA, _REQUESTS
        ),
        names.LOAD_RUN: f"{_NAME}@{rate}",
        names.LOAD_SWEEP: _NAME,
        names.LOAD_TARGET: f"a simulated service with {_SLOTS} model slots",
        names.LOAD_ARRIVALS: "poisson",
        names.LOAD_RATE: rate,
        names.LOAD_SECONDS: _REQUESTS / rate,
        names.LOAD_ENDING: "requests",
    }
    return traces.finish("chat", tags, now)


def _waits(arrives_ms: Floats, held_ms: Floats) -> Floats:
    free_at, waits = [0.0] * _SLOTS, np.zeros(len(arrives_ms))
    for row in np.argsort(arrives_ms):
        waits[row] = max(free_at[0] - arrives_ms[row], 0.01)
        heapq.heapreplace(free_at, arrives_ms[row] + waits[row] + held_ms[row])
    return waits
