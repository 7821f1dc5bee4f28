from functools import cache

import numpy as np
import pytest

from benchmarks.calibration import P95
from benchmarks.simulation import DAY_MS, MIDNIGHT_US, World, as_sample, days_of, simulate
from benchmarks.stores import span_table
from tailgate_analysis.change import daily_peaks, regressions
from tailgate_analysis.change.search.onsets import find_onsets

ROWS = np.arange(6000)
CHANCE = np.random.default_rng(0).random(6000)


@cache
def _days():
    return days_of([1] * 4, 6000, 1)


def days(step=None, ms=0, since=0.0, until=9.0):
    run = dict(_days())
    if step:
        day = run["arrival_ms"] / DAY_MS
        run[step] = run[step] + ms * ((day >= since) & (day < until))
    return run


def day_of(moment):
    return (moment.timestamp() * 1e6 - MIDNIGHT_US) / 1000 / DAY_MS


def two_releases(is_new, ms):
    run = simulate(World(0.3), 6000, 1)
    run["auth"] = run["auth"] + ms
    sample = as_sample(run, (0,))
    sample.release[:] = is_new
    return sample


def test_neither_a_daily_peak_nor_a_release_on_its_slope_is_a_regression():
    run = days()
    releases = np.searchsorted(run["arrival_ms"], np.array([0.45, 2.45, 3.5]) * DAY_MS)
    assert find_onsets(as_sample(run, releases), [P95]) == []


@pytest.mark.parametrize(("step", "since"), [("auth", 2.5), ("auth", 2.75), ("queue", 2.2)])
def test_a_lasting_shift_is_sized_by_its_step_and_outlasts_the_night(step, since):
    (found,) = find_onsets(as_sample(days(step, 200, since)), [P95])
    assert (found.root_cause.step, found.recovered_at) == (step, None)
    assert day_of(found.started_at) == pytest.approx(since, abs=0.02)
    assert found.change_ms == pytest.approx(200, rel=0.25)


def test_a_step_recovers_although_the_daily_peak_is_coming():
    (found,) = find_onsets(as_sample(days("auth", 200, 2.1, 2.5)), [P95])
    assert day_of(found.recovered_at) == pytest.approx(2.5, abs=0.02)


def test_a_short_window_and_a_named_range_are_held_against_earlier_days(read):
    run = {name: values[::2] for name, values in days().items()}
    connection = read(
        span_table(run, "v1", MIDNIGHT_US * 1000), budgets='[actions.chat]\np95="1.2s"'
    )
    noon = connection.traffic(since="2026-09-24T10:00", until="2026-09-24T15:00")
    assert regressions(noon) == []
    (peak,) = daily_peaks(noon)
    assert peak.from_hour < 14 < peak.until_hour
    assert peak.breaks_budget
    (p95,) = connection.compare(
        "2026-09-21..2026-09-24", "2026-09-24T12:00..2026-09-24T16:00"
    ).rows(named=True)
    assert p95["verdict"] != "regression"
    assert "same hours" in p95["notes"][-1]


@pytest.mark.parametrize("since", [0, 3000])
def test_a_canary_is_sized_against_the_release_beside_it(since):
    is_new = (since <= ROWS) & (CHANCE < 0.04)
    (found,) = find_onsets(two_releases(is_new, 300 * is_new), [P95])
    assert (found.release, found.baseline_release, found.recovered_at) == ("v2", "v1", None)
    assert found.change_ms == pytest.approx(300, rel=0.1)
    assert found.candidate_requests <= is_new.sum()


def test_a_canary_that_is_rolled_back_has_recovered():
    is_new = (ROWS >= 2000) & (ROWS < 4000) & (CHANCE < 0.05)
    (found,) = find_onsets(two_releases(is_new, 300 * is_new), [P95])
    assert found.release == "v2"
    assert found.recovered_at is not None


def test_a_canary_that_takes_over_is_one_finding_from_its_first_request():
    is_new = (ROWS >= 4000) | ((ROWS >= 2000) & (CHANCE < 0.05))
    sample = two_releases(is_new, 300 * is_new)
    (found,) = find_onsets(sample, [P95])
    assert (found.release, found.recovered_at) == ("v2", None)
    assert found.started_at.timestamp() * 1e6 == pytest.approx(sample.started_us[is_new][0], abs=2)


def test_a_canary_is_not_blamed_for_what_slowed_both_releases():
    is_new = (ROWS == 3000) | ((ROWS >= 3000) & (CHANCE < 0.3))
    (found,) = find_onsets(two_releases(is_new, 300 * (ROWS >= 3000)), [P95])
    assert (found.release, found.root_cause.step) == (None, "auth")


def test_a_release_that_is_first_given_the_slow_region_is_not_blamed():
    is_far = CHANCE < 0.2
    assert find_onsets(two_releases(is_far & (ROWS >= 3000), 300 * is_far), [P95]) == []


def test_a_busy_day_after_quiet_ones_is_as_usual_as_those_before_them():
    run = days_of([1, 1, 0.5, 0.5, 1], 6000, 1)
    assert not find_onsets(as_sample(run), [P95])


def test_a_day_busier_than_any_before_is_put_down_to_its_load():
    found = find_onsets(as_sample(days_of([1, 1, 1, 1.2], 6000, 1)), [P95])
    assert [each.root_cause.cause for each in found] == ["more_load"]
