import time
from collections import deque

import numpy as np
import pytest

from tailgate_analysis import TailgateError
from tailgate_analysis.stats import percentile
from tailgate_analysis.whatif import Study, from_options
from tests.support.spans import rows, span, table

COUNT = 500


def simulate(load=1, length=1, slots=6, each_ms=1.5):
    """Turn by turn: each call's arrival, wait, prefill, decode and tokens."""
    random = np.random.default_rng(2)
    arrivals = random.exponential(330, COUNT).cumsum() / load
    prefills = random.uniform(20, 60, COUNT)
    tokens = 1 + (2 * random.integers(15, 50, COUNT) * length).astype(int)
    began, ended = np.zeros((2, COUNT))
    coming, left, now = deque(range(COUNT)), {}, 0
    while coming or left:
        if coming and len(left) < slots and (arrivals[coming[0]] <= now or not left):
            call = coming.popleft()
            began[call] = max(now, arrivals[call])
            now, left[call] = began[call] + prefills[call], tokens[call] - 1
        else:
            now += 8 + each_ms * len(left)
            ended[list(left)] = now
            left = {call: count - 1 for call, count in left.items() if count > 1}
    return arrivals, began - arrivals, prefills, ended - began - prefills, tokens


def study(read, times_the_wait=True, **engine):
    start, traces = time.time() * 1000 - 600_000, []
    for at, wait, prefill, decode, tokens in zip(*simulate(**engine), strict=True):
        first, usage = wait + prefill, {"gen_ai.usage.output_tokens": int(tokens)}
        steps = [span("queue", 0, wait)] if times_the_wait else []
        steps.append(span("prefill", wait if times_the_wait else 0, first))
        steps.append(span("decode", first, first + decode, attributes=usage))
        traces.append(rows(span("chat", 0, first + decode, *steps), at_ms=start + at))
    return Study(read(table(*traces)).traffic(), "chat")


@pytest.mark.parametrize("times_the_wait", [True, False])
def test_load_slots_and_length_change_the_time_per_token(read, times_the_wait):
    recorded = study(read, times_the_wait)
    for levers, change in (
        ({"load": 0.6}, {"load": 0.6}),
        ({"load": 1.15}, {"load": 1.15}),
        ({"shorten_output": 0.5}, {"length": 0.5}),
        ({"slots": 5}, {"slots": 5}),
    ):
        found = recorded.predict(from_options(**levers))
        truth = percentile(sum(simulate(**change)[1:4]), 95)
        assert found.line.after.observed == pytest.approx(truth, rel=0.1), levers
        assert (found.engines[0].slots, found.engines[0].most_running) == (6, 6)


def test_a_batch_larger_than_any_that_was_seen_is_refused(read):
    with pytest.raises(TailgateError, match="was seen with 1 to 6 calls running"):
        study(read).predict(from_options(slots=12, load=1.3))


def test_an_engine_that_gets_too_much_work_has_no_percentile(read):
    found = study(read).predict(from_options(load=2.5))
    assert found.as_row()["predicted_ms"] is None
    assert "waits would grow without limit" in found.summary


def test_calls_that_do_not_slow_each_other_share_no_batch(read):
    start, random = time.time() * 1000 - 600_000, np.random.default_rng(0)
    traces = []
    for at in random.exponential(200, 300).cumsum():
        end = 50 + 600 * random.lognormal(0, 0.2)
        decode = span("decode", 50, end, attributes={"gen_ai.usage.output_tokens": 60})
        traces.append(rows(span("chat", 0, end, span("prefill", 0, 50), decode), at_ms=start + at))
    with pytest.raises(TailgateError, match="no batch is seen to slow"):
        Study(read(table(*traces)).traffic(), "chat").predict(from_options(load=2))
