from dataclasses import replace
from random import Random

import numpy as np
import pytest

from tailgate_analysis.gate import Outcome, check_budgets
from tailgate_analysis.stats import percentile
from tailgate_analysis.verdicts import judge
from tailgate_budgets import Budget
from tests.support.spans import span, traffic

P95 = '[actions.ask]\np95 = "100ms"\n'


def asks(durations, **columns):
    return [span("ask", 0, ms, **columns) for ms in durations]


def status(read, roots, budgets=P95):
    return read(traffic(roots), budgets=budgets).budget_status().row(0, named=True)


def spread(highest, count=400):
    rng = Random(1)
    return asks(rng.uniform(0, highest) for _ in range(count))


@pytest.mark.parametrize(("highest", "verdict"), [(90, "ok"), (105, "unclear"), (130, "breach")])
def test_the_whole_interval_decides(read, highest, verdict):
    found = status(read, spread(highest))
    assert found["verdict"] == verdict
    assert found["low"] < found["observed"] < found["high"]
    assert (found["more_requests"] is not None) == (verdict == "unclear")


def test_few_requests_leave_the_interval_unbounded_and_say_how_many_are_needed(read):
    found = status(read, asks([5] * 20))
    assert (found["verdict"], found["high"]) == ("unclear", None)
    assert status(read, asks([5] * found["more_requests"]))["verdict"] == "ok"


@pytest.mark.parametrize("count", [1, 19, 20, 100, 1000])
def test_percentiles_equal_those_of_sql(read, count):
    connection = read(traffic(spread(100, count)))
    expected = connection.sql("SELECT quantile_disc(duration_ms, [0.5, 0.95, 0.99]) FROM requests")
    found = connection.actions().select("p50_ms", "p95_ms", "p99_ms").row(0)
    assert list(found) == expected.item().to_list()


def test_a_weight_counts_as_that_many_requests():
    rng = np.random.default_rng(0)
    values, weights = rng.random(200), rng.integers(1, 5, 200)
    for percent in (1, 50, 95, 99.9):
        repeated = percentile(np.repeat(values, weights), percent)
        assert percentile(values, percent, weights.astype(float)) == repeated


def test_fast_failures_do_not_earn_an_ok(read):
    roots = asks([50] * 955 + [500] * 45)
    Random(0).shuffle(roots)
    roots = [root for pair in zip(roots, asks([1] * 900, status=2), strict=False) for root in pair]
    found = status(read, roots)
    assert found["observed"] < 100 < found["high"]
    assert (found["verdict"], found["note"]) == (
        "unclear",
        "Successful requests alone do not settle it.",
    )


def test_mostly_failed_requests_pass_no_gate(read):
    connection = read(traffic(asks([1] * 300, status=2) + asks([5] * 100)), budgets=P95)
    assert check_budgets(connection.traffic(), allow_unclear=True).outcome == Outcome.UNCLEAR


def test_cold_starts_count_unless_excluded(read):
    roots = asks([900] * 60, attributes={"faas.coldstart": True}) + asks([5] * 140)
    Random(0).shuffle(roots)
    assert status(read, roots)["verdict"] == "breach"
    assert status(read, [span("other", 0, 1)], f'cold_starts = "exclude"\n{P95}')["verdict"] == "ok"


def test_a_step_is_judged_on_its_wall_time_where_it_ran(read):
    hidden = span("ask", 0, 90, span("rerank", 0, 60), span("embed", 0, 90))
    connection = read(
        traffic([hidden] * 100 + asks([5] * 300)), budgets=f'{P95}steps.rerank = "50ms"'
    )
    step = connection.budget_status().select("step", "observed", "requests", "verdict").row(1)
    assert step == ("rerank", 60, 100, "breach")


def test_a_maximum_and_an_error_rate(read):
    roots = asks([5] * 400 + [300]) + asks([5], status=2)
    connection = read(traffic(roots), budgets='[actions.ask]\nmax = "200ms"\nmax_errors = "5%"')
    assert connection.budget_status()["verdict"].to_list() == ["breach", "ok"]


def test_a_budget_without_traffic_names_the_nearest(read):
    budgets = '[actions.aks]\np95 = "1s"\n[actions.ask.steps]\nath = "1s"'
    found = read(traffic([span("ask", 0, 5, span("auth", 0, 1))]), budgets=budgets).budget_status()
    assert found["verdict"].to_list() == ["no_data"] * 2
    assert "nearest action is 'ask'" in found["note"][0]
    assert "nearest is 'auth'" in found["note"][1]


def test_the_latest_release_is_mentioned_when_its_verdict_differs(read):
    before = traffic(asks([500] * 200), release="v1", hours_ago=2)
    found = read(before, traffic(asks([5] * 100), release="v2"), budgets=P95).budget_status()
    assert found["verdict"].item() == "breach"
    assert "v2, alone is ok" in found["note"].item()


def test_the_breakdown_sums_to_the_percentile_and_describes_requests_near_it(read):
    fast, slow = (
        span("ask", 0, 100, span("auth", 0, 100)),
        span("ask", 0, 5000, span("queue", 0, 5000)),
    )
    found = read(traffic([fast] * 90 + [slow] * 10)).breakdown("ask", [50, 99])
    assert found.select("percentile", "step", "critical_ms").rows() == [
        (50, "auth", 100),
        (99, "queue", 5000),
    ]


def test_a_verdict_agrees_with_its_interval_as_the_window_slides(read):
    random = np.random.default_rng(4)
    spells = np.repeat(random.random(80) < 0.1, 20)
    times = 100 * random.lognormal(0, 0.3, 1600) * (1 + spells)
    fails = random.random(1600) < 0.01
    roots = [span("chat", 0, ms, status=2 * int(f)) for ms, f in zip(times, fails, strict=True)]
    whole = read(traffic(roots)).traffic().sample("chat")
    for first in range(0, 400, 5):
        window = whole[np.arange(first, first + 1200)]
        unlimited = Budget("chat", None, "duration", 95, 1e9, "ms", "")
        budget = replace(unlimited, target=1.05 * judge(unlimited, window).high)
        assert judge(budget, window).verdict == "ok"
