"""Simulated providers, for which the truly hedged percentile can be computed."""

import json

import numpy as np
import pytest

from tailgate import attributes as names
from tailgate_analysis.hedging import Hedgeable, answers, likeliest_step, snippet, weigh
from tailgate_analysis.whatif import Study
from tailgate_budgets import TailgateError
from tailgate_budgets.prices import Price, Prices
from tests.support.spans import span, traffic

COUNT = 1200


def provider(seed, stalls=0.0, spells=False, count=COUNT):
    """A factor and a stall for each call."""
    random = np.random.default_rng(seed)
    pace = np.where(spells & (np.arange(count) % 300 < 45), 4, 1) * random.lognormal(0, 0.1, count)
    return pace, (random.random(count) < stalls) * random.uniform(800, 1600, count)


def step(name, start, end, *children, **attributes):
    return span(name, start, end, *children, attributes={names.STEP: name} | attributes)


def search(ms, beside=1):
    end = max(ms, beside) + 20
    return span("ask", 0, end, step("search", 0, ms), step("moderation", 0, beside))


def model_call(ms, tokens, first_token=None):
    attributes = {names.MODEL_CALL: True, names.OPERATION: "chat", names.REQUEST_MODEL: "smol"}
    attributes |= {names.INPUT_TOKENS: 200, names.OUTPUT_TOKENS: int(tokens)}
    if first_token:
        attributes[names.CALL_FIRST_TOKEN_MS] = first_token
    return span("ask", 0, ms + 20, span("chat smol", 0, ms, attributes=attributes))


def p95(times):
    return np.quantile(times, 0.95) + 20


@pytest.fixture
def recorded(read):
    def study(roots, budgets=""):
        return Study(read(traffic(roots), budgets=budgets).traffic(), "ask")

    return study


def weighed(study, step, delay_ms=None, prices=None, metric="duration"):
    return weigh(Hedgeable(study.replay), step, study.budget(metric, None), delay_ms, prices)


def test_independent_stalls_are_hedged_away_down_to_the_parallel_branch(recorded):
    pace, stall = provider(1, stalls=0.08)
    budget = '[actions.ask]\np95 = "400ms"'
    calls = recorded([search(ms, beside=150) for ms in 100 * pace + stall], budget)
    found = weighed(calls, "search", delay_ms=300)
    assert likeliest_step(Hedgeable(calls.replay), calls.budget("duration", 95)) == "search"
    assert found.observed.predicted_ms == pytest.approx(p95(100 * pace + stall), rel=0.02)
    assert found.curve[0].predicted_ms == pytest.approx(170) and found.curve[0].extra_calls == 1
    assert found.asked.extra_calls == pytest.approx(np.mean(stall > 0))
    assert found.asked.low_ms <= found.asked.predicted_ms <= found.asked.high_ms
    assert found.asked.predicted_ms == pytest.approx(300 + 100 + 20, rel=0.02)
    verdicts = (found.observed.verdict, found.asked.verdict, found.recommended.verdict)
    assert verdicts == ("breach", "breach", "ok") and found.recommended.extra_calls < 0.35
    assert found.recommended.extra_tokens is None
    assert snippet(found, found.asked) == (
        '@tailgate.hedge("search", after="300ms", max_extra=0.15)'
    )
    assert found == weighed(calls, "search", delay_ms=300)
    assert weighed(calls, "moderation").reason == "elsewhere"
    with pytest.raises(TailgateError, match="did you mean 'search'"):
        weighed(calls, "serch")


@pytest.mark.parametrize(
    ("long", "stalls", "spells", "reason"),
    [
        (True, 0, False, "long_answers"),
        (True, 0.08, False, None),
        (False, 0, True, "slow_spells"),
        (False, 0.08, True, None),
    ],
)
def test_what_slows_both_copies_is_not_hedged_away(recorded, long, stalls, spells, reason):
    tokens = np.random.default_rng(0).lognormal(4.6, 0.6 * long, COUNT).round()

    def times(seed):
        pace, stall = provider(seed, stalls, spells)
        return (50 + tokens) * pace + stall

    found = weighed(recorded(map(model_call, times(1), tokens)), "llm")
    assert (found.reason, found.recommended is None) == (reason, reason is not None)
    for point in found.curve[:-1]:
        if point.max_extra == 1 or not spells:
            raced = [np.minimum(times(1), point.delay_ms + times(seed)) for seed in range(2, 12)]
            assert point.predicted_ms == pytest.approx(p95(raced), rel=0.06), point


def test_a_stream_races_to_its_first_token_and_bills_its_prompt(recorded):
    pace, stall = provider(1, stalls=0.1)
    calls = recorded(model_call(ms + 2000, 50, ms) for ms in 100 * pace + stall)
    prices = Prices({"smol": Price(input=5, output=100)}, currency="USD")
    found = weighed(calls, "decode", 200, prices)
    assert (found.step, found.streams, Hedgeable(calls.replay).steps) == ("llm", True, ["llm"])
    assert found.asked.predicted_ms == pytest.approx(200 + 100 + 2020, abs=10)
    assert found.asked.extra_tokens == pytest.approx(found.asked.extra_calls * 200 * 1000)
    assert found.asked.extra_cost == pytest.approx(found.asked.extra_tokens * 5e-6)
    assert "whole model call" in found.warnings[0]
    assert weighed(calls, "llm", 200, metric="ttft").asked.predicted_ms == pytest.approx(
        300, abs=10
    )


def test_queues_are_warned_of(recorded):
    waits, works = (100 * pace + stall for pace, stall in (provider(n, 0.1) for n in (1, 2)))
    calls = recorded(
        span("ask", 0, wait + work, step("queue", 0, wait), step("work", wait, wait + work))
        for wait, work in zip(waits[:300], works, strict=False)
    )
    queue, work = (weighed(calls, name) for name in ("queue", "work"))
    assert (queue.reason, queue.recommended) == ("queue", None)
    assert "holds that queue's slot" in work.warnings[0]


def hedged(first_ms):
    settings = {names.HEDGE_DELAY_MS: 200.0, names.HEDGE_MAX_EXTRA: 0.2, names.HEDGE_WINNER: 1}
    if first_ms > 200:
        settings |= {names.HEDGE_COPY: "sent", names.HEDGE_WINNER: 2}
    ms = min(first_ms, 300)
    return span("ask", 0, ms + 20, step("search", 0, ms, **settings))


def test_a_running_hedge_is_put_beside_its_prediction(read):
    before, after = (100 * pace + stall for pace, stall in (provider(n, 0.1) for n in (1, 2)))
    store = read(
        traffic(map(search, before[:600]), hours_ago=1, release="plain"),
        traffic(map(hedged, after[:600]), release="hedged"),
    )

    def of(**filters):
        return weighed(Study(store.traffic(**filters), "ask"), "search")

    real = (found := of()).measured
    assert (found.requests, real.requests, real.measured_ms, real.copy_won) == (600, 600, 320, 1)
    assert real.extra_calls == pytest.approx(np.mean(after[:600] > 200))
    assert real.predicted.predicted_ms == pytest.approx(320, rel=0.03)
    assert "measured 320 ms" in " ".join(answers(found))
    alone = of(release="hedged")
    assert (alone.outcome, alone.curve, alone.measured.predicted) == ("already_on", (), None)


def test_a_few_calls_tell_nothing(recorded):
    found = weighed(recorded([search(100), search(900)]), "search", 200)
    assert (found.outcome, found.asked) == ("unclear", None)
    assert answers(found)[0].startswith("Cannot tell yet")


@pytest.mark.slow
def test_the_command_predicts_recommends_and_refuses(read, store, cli):
    pace, stall = provider(1, stalls=0.1, count=400)
    curve = read(traffic(map(search, 100 * pace + stall))).hedging("ask", "search", "300ms")
    assert curve["recommended"].sum() == 1 and 300 in curve["delay_ms"].to_list()
    store.close()
    row = json.loads(cli("whatif", "--hedge", "search=300 ms", "--format", "json").out)
    assert row["low_ms"] <= row["predicted_ms"] <= row["high_ms"] < 500 < row["observed_ms"]
    assert (row["percentile"], row["extra_calls"]) == (95, np.mean(stall > 0))
    shown = cli("whatif", "--hedge", "search").out
    assert "at once" in shown and "never" in shown and '@tailgate.hedge("search"' in shown
    for wrong in (["search=300"], ["search=-1s"], ["other"], ["search", "--load", "2"]):
        refused = cli("whatif", "--hedge", *wrong)
        assert (refused.code, refused.err.count("\n")) == (2, 1), wrong
