import numpy as np
import pytest

from benchmarks.simulation import World, as_sample, simulate
from tailgate_analysis.change import identities, regressions
from tailgate_analysis.change.difference import Question
from tailgate_analysis.change.search.onsets import find_onsets
from tailgate_analysis.verdicts import judge
from tailgate_budgets import Budget
from tests.analysis.change.simulated import spans_of

P95 = [Question("chat", "duration", 95.0, None, 0.05)]


def series(step="ann_search", factor=1.0, count=6000, releases=(), world=None):
    run = simulate(world or World(0.3), count, 1)
    run[step] = run[step] * factor
    return as_sample(run, releases)


def from_row(row, factor, until=6000):
    return np.where((np.arange(6000) >= row) & (np.arange(6000) < until), factor, 1.0)


def row_of(sample, moment):
    return int(np.searchsorted(sample.started_us, moment.timestamp() * 1e6 - 1))


def test_a_change_at_a_release_is_its_doing_and_a_harmless_one_is_not():
    sample = series(factor=from_row(4000, 5), releases=(2000, 4000, 5000))
    (found,) = find_onsets(sample, P95)
    assert (found.kind, found.release, row_of(sample, found.started_at)) == ("release", "v3", 4000)


def test_a_change_between_releases_blames_none():
    sample = series(factor=from_row(4000, 5), releases=(2000,))
    (found,) = find_onsets(sample, P95)
    assert (found.kind, found.release) == ("jump", None)
    assert row_of(sample, found.started_at) == pytest.approx(4000, abs=10)


def test_a_recovery_closes_its_finding():
    sample = series(factor=from_row(2000, 5, until=3500))
    (found,) = find_onsets(sample, P95)
    assert row_of(sample, found.recovered_at) == pytest.approx(3500, abs=10)


def test_slow_creep_is_one_finding():
    (found,) = find_onsets(series(factor=np.linspace(1, 7, 6000), releases=(1000, 4000)), P95)
    assert (found.kind, found.release, found.root_cause.step) == ("creep", None, "ann_search")


def test_a_change_of_the_tail_alone():
    stalls = np.random.default_rng(0).random(6000) < 0.018
    (found,) = find_onsets(series("auth", from_row(3000, 1 + 300 * stalls)), P95)
    assert (found.percentile, found.tail_only, found.root_cause.step) == (99, True, "auth")


def test_a_rollout_in_stages_is_one_finding():
    is_new = np.random.default_rng(0).random(6000) < np.repeat([0, 0.4, 1], 2000)
    sample = series(factor=np.where(is_new, 8, 1), releases=(0,))
    sample.release[:] = is_new
    assert [found.release for found in find_onsets(sample, P95)] == ["v2"]


@pytest.mark.parametrize(
    ("factor", "says"),
    [
        (from_row(0, 9, until=500), "Warm-up"),
        (np.linspace(1, 9, 6000), "Drift"),
        (from_row(5000, 9), "Not steady"),
    ],
)
def test_a_verdict_says_when_its_window_is_not_steady(factor, says):
    budget = Budget("chat", None, "duration", 95.0, 5000, "ms", "file")
    assert judge(budget, series(factor=factor)).note.startswith(says)
    assert judge(budget, series()).note is None
    assert find_onsets(series(factor=from_row(0, 9, until=500)), P95) == []


def test_the_view_has_a_release_whose_baseline_lies_before_the_window(read):
    before, after = (simulate(World(0.3, ann=ann), 600, ann) for ann in (1, 7))
    connection = read(
        spans_of(before, "v1", 100),
        spans_of(after, "v2", 1),
        budgets='[actions.chat]\np95 = "1.2s"',
    )
    found = connection.sql("SELECT action, release, step, cause, breaks_budget FROM regressions")
    assert found.rows() == [("chat", "v2", "ann_search", "slower", True)]
    assert connection.regressions(release="v1").is_empty()
    assert (
        connection.regressions(release="latest")["summary"]
        .item()
        .startswith("Release v2 broke chat's p95")
    )


def test_a_finding_keeps_the_id_that_the_store_remembers(read, store):
    run = simulate(World(0.3), 1500, 1)
    run["ann_search"][700:] *= 7
    connection = read(spans_of(run, "v1", 1))
    (first,) = regressions(connection.traffic())
    remembered = identities([first]).with_columns(id=np.array(["named earlier"]))
    store.execute("INSERT INTO _findings FROM incoming", incoming=remembered)
    assert connection.regressions()["id"].to_list() == ["named earlier"]
