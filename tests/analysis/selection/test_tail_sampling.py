import numpy as np
import pytest

from benchmarks import gate_worlds as worlds
from tailgate_analysis.health.doctor import diagnose
from tailgate_analysis.stats import find_cut
from tailgate_budgets import TailgateError, parse
from tests.support.spans import span, traffic

BUDGET = '[actions.chat]\np95 = "1.3s"'


def chat(world):
    return worlds.span_table("chat", world(np.random.default_rng(1)))


def test_a_cut_is_noticed_and_the_policy_that_it_offers_mends_the_verdict(read):
    connection = read(chat(worlds.tail_sampled), budgets=BUDGET)
    unweighted = connection.traffic()
    (offer,) = (note.split("`")[1] for note in unweighted.notes if "tail-sampled" in note)
    assert offer.startswith('tail_sampling = { over = "1.2s", rest = ')
    assert unweighted.budget_status()["verdict"].item() == "breach"
    assert "tail-sampled" in repr(diagnose(unweighted).problems)
    assert parse(offer, "budgets.toml").rules[0].sampling.over_ms == 1200


def test_with_its_policy_the_verdict_is_right_and_nothing_is_said(read):
    weighted = read(chat(worlds.tail_sampled), budgets=worlds.POLICY + BUDGET).traffic()
    assert (weighted.budget_status()["verdict"].item(), weighted.sampling_faults) == ("ok", [])


def test_a_policy_that_the_data_does_not_show_is_doubted(read):
    notes = read(chat(worlds.steady), budgets=worlds.POLICY + BUDGET).traffic().notes
    assert any("do not look cut at 1.2 s" in note for note in notes)


@pytest.mark.parametrize("world", [worlds.steady, worlds.cache_hits, worlds.timeouts])
def test_other_shapes_are_no_cut(world):
    assert [find_cut(world(np.random.default_rng(seed))) for seed in range(5)] == [None] * 5


def test_a_backlog_that_levels_off_is_no_cut():
    random = np.random.default_rng(0)
    backlog = np.interp(np.arange(3000), [0, 1500, 3000], [20_000, 130_000, 150_000])
    durations = backlog + random.normal(0, 100, 3000)
    assert find_cut(durations) is None
    assert find_cut(random.permutation(durations)).above == pytest.approx(130_000, rel=0.01)


def test_each_request_is_weighted_once_by_the_closest_policy(read):
    toml = """
        tail_sampling = { over = "1s", rest = "10%", errors = true }
        actions."api *".tail_sampling = { over = "1s", rest = "20%", head = "50%" }
        actions.later.tail_sampling = { over = "1s", rest = "10%", since = 2999-01-01 }
    """
    expected = [
        (span("fast", 0, 1000), 10),
        (span("slow", 0, 1001), 1),
        (span("failed", 0, 5, status=2), 1),
        (span("failed inside", 0, 5, span("auth", 0, 1, status=2)), 1),
        (span("carried", 0, 5, trace_state="ot=th:c"), 4),
        (span("api fast", 0, 5, trace_state="ot=th:8"), 10),
        (span("api slow", 0, 2000, trace_state="ot=th:8"), 2),
        (span("later", 0, 5), 1),
    ]
    connection = read(traffic([root for root, _ in expected]), budgets=toml)
    weights = dict(connection.sql("SELECT action, weight FROM requests").rows())
    assert weights == {root.name: weight for root, weight in expected}


@pytest.mark.parametrize(
    ("policy", "says"),
    [('over = "1s"', "has no rest"), ('over = "1s", rest = "1%", since = "May"', "not a date")],
)
def test_a_faulty_policy_is_refused(policy, says):
    with pytest.raises(TailgateError, match=says):
        parse(f"tail_sampling = {{ {policy} }}", "budgets.toml")
