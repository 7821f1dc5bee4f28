from random import Random

import numpy as np
import pytest

from benchmarks.simulation import World, as_sample, simulate
from tailgate_analysis import TailgateError
from tailgate_analysis.change.comparing import compare_samples
from tailgate_analysis.change.difference import Question
from tests.analysis.change.simulated import as_json, spans_of
from tests.support.spans import span, traffic


def releases(read, before, after, count=300, budgets=""):
    """`before` and `after` make a request from a jitter of about 1."""
    rng = Random(0)
    tables = (
        traffic([make(rng.uniform(0.9, 1.1)) for _ in range(count)], release=name, hours_ago=age)
        for make, name, age in ((before, "v1", 2), (after, "v2", 1))
    )
    return read(*tables, budgets=budgets)


def chain(*steps, **columns):
    """Steps in sequence, as pairs of a name and a time."""

    def make(jitter):
        clock = 0
        spans = [span(name, clock, clock := clock + ms * jitter) for name, ms in steps]
        return span("ask", 0, clock, *spans, **columns)

    return make


def compared(connection, **options):
    return connection.compare("v1", "v2", **options).row(0, named=True)


def causes(comparison):
    return {step["step"]: step["cause"] for step in comparison["steps"] if step["cause"]}


def test_the_command_names_step_and_cause_and_its_shares_sum(cli, read, tmp_path, store):
    worlds = ((World(), "v1", 3), (World(per_token=1.5), "v2", 1))
    read(*(spans_of(simulate(world, 800, age), name, age) for world, name, age in worlds))
    store.close()
    (tmp_path / "budgets.toml").write_text('[actions.chat]\np95 = "1.3s"')
    (chat,) = as_json(cli("compare", "--baseline", "v1", "--format", "json"))["actions"]
    assert (chat["verdict"], chat["breaks_budget"]) == ("regression", True)
    assert (chat["root_cause"]["step"], chat["root_cause"]["cause"]) == ("decode", "slower")
    assert causes(chat) == {"decode": "slower", "queue": "knock_on"}
    assert 0 < chat["low_ms"] < chat["change_ms"] < chat["high_ms"]
    shares = [step["change_ms"] for step in chat["steps"]]
    assert shares == sorted(shares, reverse=True)
    assert sum(shares) == pytest.approx(chat["candidate_ms"] - chat["baseline_ms"])

    by_range = cli("compare", "--baseline", "..2h", "--candidate", "2h..", "--format", "json")
    assert as_json(by_range)["actions"] == [chat]
    shown = cli("compare", "--baseline", "v1").out
    assert ("got slower per token" in shown, "simulated data" in shown) == (True, True)


def test_first_token_time_is_shared_out_only_among_what_precedes_it():
    before, after = (
        as_sample(simulate(w, 2000, 1)) for w in (World(0.1), World(0.1, ann=4, post_extra_ms=500))
    )
    result = compare_samples(Question("chat", "ttft", 95, None, 0.05), before, after)
    assert result.root_cause.step == "ann_search"
    assert {"decode", "post_processing"}.isdisjoint(step.step for step in result.steps)
    assert sum(step.change_ms for step in result.steps) == pytest.approx(result.change_ms)


def test_a_model_that_did_not_get_slower_is_not_blamed_for_load():
    before, after = (
        as_sample(simulate(World(load), 3000, seed)) for load, seed in ((0.45, 1), (0.85, 2))
    )
    result = compare_samples(Question("chat", "duration", 95, None, 0.05), before, after)
    assert {step.step: step.cause for step in result.steps if step.cause} == {"queue": "more_load"}


def test_steps_that_appear_and_vanish_count(read):
    result = compared(
        releases(read, chain(("auth", 50), ("cache", 20)), chain(("auth", 50), ("rerank", 100)))
    )
    steps = {
        step["step"]: (step["presence"], round(step["change_ms"], -1)) for step in result["steps"]
    }
    assert steps == {"rerank": ("appeared", 110), "auth": ("both", 0), "cache": ("vanished", -20)}


def test_repeated_calls_are_told_from_slower_ones(read):
    result = compared(releases(read, chain(("embed", 30)), chain(*[("embed", 30)] * 4)))
    assert causes(result) == {"embed": "more_calls"}
    assert "1 to 4 times a request" in result["summary"]


def test_the_spans_that_moved_within_a_step_are_named(read):
    def auth(ms):
        return lambda j: span(
            "ask",
            0,
            10 + ms * j,
            span("auth", 0, 10 + ms * j, span("parse", 0, 10), span("GET keys", 10, 10 + ms * j)),
        )

    (moved,) = compared(releases(read, auth(5), auth(80)))["steps"][0]["spans"]
    assert (moved["name"], round(moved["candidate_ms"] - moved["baseline_ms"])) == ("GET keys", 75)


@pytest.mark.parametrize(
    ("after", "budgets", "verdict"),
    [
        (chain(("auth", 103)), "", "no_change"),
        (chain(("auth", 103)), 'min_regression = "1%"', "regression"),
        (chain(("auth", 80)), "", "improvement"),
        (chain(("auth", 1), status=2), "", "unclear"),
    ],
)
def test_verdicts(read, after, budgets, verdict):
    assert (
        compared(releases(read, chain(("auth", 100)), after, budgets=budgets))["verdict"] == verdict
    )


def test_too_few_requests_are_unclear_and_say_how_many_are_needed(read):
    connection = releases(read, chain(("auth", 10)), chain(("auth", 90)), count=20)
    result = compared(connection, percentile=95)
    assert (result["verdict"], result["low_ms"], result["more_requests"]) == ("unclear", None, 52)


def test_an_unknown_release_lists_the_known_and_a_side_is_not_compared_with_itself(read):
    connection = releases(read, chain(("auth", 1)), chain(("auth", 1)), count=1)
    with pytest.raises(TailgateError, match="v2, v1"):
        connection.compare("v0")
    with pytest.raises(TailgateError, match="the same requests"):
        connection.compare("v2")


@pytest.mark.parametrize(
    ("hit_ms", "miss_ms", "slower"), [(3, 300, []), (40, 300, [50]), (2, 360, [85])]
)
def test_among_cache_hits_the_typical_request_is_one_that_matters(read, hit_ms, miss_ms, slower):
    def release(name, hit, miss, hours_ago):
        noise = np.random.default_rng(hours_ago).lognormal(0, 0.03, 1000)
        times = np.tile([hit] * 7 + [miss] * 3, 100) * noise
        times[9::120] = 1000 * noise[9::120]
        times[8::20] = 500 * noise[8::20]  # p95 lies among these, and does not change
        return traffic([span("chat", 0, ms) for ms in times], release=name, hours_ago=hours_ago)

    found = read(release("v1", 2, 300, 2), release("v2", hit_ms, miss_ms, 1)).compare("v1", "v2")
    assert found.filter(verdict="regression")["percentile"].to_list() == slower
