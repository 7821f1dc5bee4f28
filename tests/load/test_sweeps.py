import time

import numpy as np
import polars as pl
import pytest

from tailgate_analysis.load import stored_sweep
from tailgate_analysis.stats import backlog_grows
from tailgate_collector.span_table import SCHEMA
from tailgate_demo import BUDGETS_PATH
from tailgate_demo.load_sweep import simulate_sweep
from tailgate_load.sweeping import parse_rates
from tests.support.spans import span, traffic


def queue_ms(utilisation, count, seed):
    """One slot, one arrival a second."""
    rng = np.random.default_rng(seed)
    free_at, durations = 0, []
    for at in np.sort(rng.uniform(0, count, count)):
        free_at = max(at, free_at) + utilisation * rng.lognormal(-0.045, 0.3)
        durations.append((free_at - at) * 1000)
    return np.array(durations)


@pytest.mark.parametrize(("count", "overload"), [(60, 1.5), (1000, 1.1)])
def test_a_growing_backlog_is_told_from_a_busy_queue(count, overload):
    def found(utilisation):
        return sum(backlog_grows(queue_ms(utilisation, count, seed), 1) for seed in range(50))

    assert found(0.8) <= 1 and found(overload) >= 47


def test_one_stall_is_no_growing_backlog():
    for place in range(0, 1000, 100):
        durations = np.random.default_rng(0).uniform(10, 12, 1000)
        durations[place : place + 200] += np.linspace(2000, 0, 200)[: 1000 - place]
        assert not backlog_grows(durations, 100)


def run_of(rate, durations, name=None, **more):
    said = {"run": name or f"s@{rate}", "sweep": "s", "rate": rate} | more
    said["seconds"] = len(durations) / rate
    tags = {"tailgate.action": "chat"} | {f"tailgate.load.{k}": v for k, v in said.items()}
    return traffic([span("chat", 0, ms, attributes=tags) for ms in durations], apart_ms=1000 / rate)


def test_with_few_requests_the_observed_values_show_the_knee(read):
    tables = run_of(0.5, [900] * 20), run_of(1, [900] * 18 + [3000] * 2), run_of(2, [3000] * 20)
    sweep = stored_sweep(read(*tables, budgets="[actions.chat]\np95 = '1s'").source, "s")
    assert [each.outcome_words for each in sweep.results] == ["looks within", "looks over", "fails"]
    assert sweep.headline() == (
        "The budget seems to hold up to 0.5/s, with a goodput of 0.5/s, and seems to fail at 1/s."
    )
    assert "too few" in sweep.remarks()[0]


def test_a_distorted_rate_is_no_knee(read):
    tables = run_of(1, [10] * 80), run_of(2, [5000] * 80, distortion="it was late")
    sweep = stored_sweep(read(*tables, budgets="[actions.chat]\np95 = '1s'").source, "s")
    assert (sweep.highest.run.rate, sweep.knee, sweep.results[1].latency) == (1, None, None)
    assert sweep.remarks() == ["At 2/s nothing is reported: it was late."]


def test_two_runs_can_be_compared(read):
    store = read(run_of(1, [100] * 100, "old"), run_of(1, [200] * 100, "new"))
    assert store.compare("run:old", "run:new").select("verdict", "change_ms").rows() == [
        ("regression", 100)
    ]


def test_the_demo_has_a_simulated_sweep_in_which_the_queue_takes_over(read):
    store = read(simulate_sweep(time.time_ns()), budgets=BUDGETS_PATH.read_text())
    sweep = stored_sweep(store.source, "simulated-sweep")
    assert sweep.highest.verdict == "ok" and sweep.takeover[0] == "queue"
    assert store.load_runs()["simulated"].to_list() == [True] * 5


def test_a_range_doubles():
    assert parse_rates("0.5..5").rising == [0.5, 1, 2, 4, 5]


@pytest.mark.parametrize(
    ("failing", "stated", "outcome"),
    [
        (38, "", "fails"),
        (6, "", "looks over"),
        (4, "", "holds"),
        (20, 'max_errors = "40%"', "holds"),
    ],
)
def test_without_max_errors_one_request_in_twenty_may_fail(read, failing, stated, outcome):
    fails = np.random.default_rng(0).permutation(200) < 2 * failing
    status = pl.Series(np.where(fails, 2, 0), dtype=SCHEMA["status"])
    tables = run_of(9, [10] * 200), run_of(18, [10] * 200).with_columns(status=status)
    store = read(*tables, budgets=f"[actions.chat]\np95 = '1s'\n{stated}")
    sweep = stored_sweep(store.source, "s")
    assert [each.outcome_words for each in sweep.results] == ["holds", outcome]
    assert sweep.highest.run.rate == (18 if outcome == "holds" else 9)
    assert ("without `max_errors`" in sweep.results[1].why) == (outcome != "holds")
