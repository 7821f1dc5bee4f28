import numpy as np
import pytest

from benchmarks.simulation import MIDNIGHT_US, World, simulate
from benchmarks.stores import labelled_table
from tailgate_analysis.change import regressions
from tailgate_analysis.change.matching.mix import may_excuse
from tailgate_analysis.explain import common_traits
from tailgate_analysis.selection import load_attributes
from tests.support.spans import span, traffic

COUNT = 2400
LATER = np.arange(COUNT) >= COUNT // 2
CHANCE = np.random.default_rng(0).random(COUNT)
POD = np.random.default_rng(1).integers(6, size=COUNT)
PODS = [f"web-{n}" for n in POD]
HALVES = np.where(LATER, "v2", "v1")
GROWS = np.where(LATER, 0.4, 0.1) > CHANCE


def stored(read, extra_ms, budgets="", **labels):
    """`extra_ms` maps steps to what each request takes more there."""
    run = simulate(World(0.2), COUNT, 1)
    run |= {step: run[step] + ms for step, ms in extra_ms.items()}
    table = labelled_table(run, MIDNIGHT_US * 1000, **{"release": HALVES} | labels)
    return read(table, budgets=budgets)


def the_finding(connection):
    (found,) = regressions(connection.traffic(since="all"))
    return found


@pytest.mark.parametrize(
    ("slow", "segment"),
    [([3], "k8s.pod.name=web-3"), ([1, 4], "k8s.pod.name=web-1,web-4"), (range(6), None)],
)
def test_a_change_is_confined_to_the_pods_that_have_it(read, slow, segment):
    extra = {"auth": 600 * (LATER & np.isin(POD, slow))}
    connection = stored(read, extra, pod=PODS, tier=np.where(CHANCE < 0.3, "paid", "free"))
    found = connection.regressions(since="all")
    assert found.select("step", "segment").rows() == [("auth", segment)]


@pytest.mark.parametrize(
    ("hit_ms", "was_ms", "segment"), [(400, 100, None), (2, 0, None), (400, 0, "served=model")]
)
def test_a_change_is_not_confined_to_the_requests_that_reach_the_step(
    read, hit_ms, was_ms, segment
):
    def request(pod, chance, step_ms):
        start = (400 if pod >= 3 else hit_ms) * (1 + chance / 4)
        if pod < 3:
            return span("chat", 0, start, attributes={"served": "cache"})
        steps = [span("rerank", start, start + step_ms)] * bool(step_ms)
        return span("chat", 0, start + step_ms, *steps, attributes={"served": "model"})

    roots = list(map(request, POD, CHANCE, (was_ms + 200 * LATER).tolist()))
    before = traffic(roots[: COUNT // 2], release="v1", hours_ago=2)
    after = traffic(roots[COUNT // 2 :], release="v2", hours_ago=1)
    (root,) = read(before, after).compare("v1", "v2")["root_cause"]
    assert (root["step"], root["segment"]) == ("rerank", segment)


def test_a_slowdown_by_one_factor_is_not_confined_to_the_slowest_tier(read):
    is_large = CHANCE < 0.2
    extra = {"auth": np.where(is_large, 1000, 60) * np.where(LATER, 1.5, 1)}
    found = the_finding(stored(read, extra, tier=np.where(is_large, "paid", "free")))
    assert (found.release, found.root_cause.segment) == ("v2", None)


@pytest.mark.parametrize("is_large", [GROWS, LATER & GROWS], ids=["grows", "is new"])
def test_a_shift_of_the_mix_is_named_and_clears_the_release(read, is_large):
    connection = stored(read, {"auth": 500 * is_large}, tenant=np.where(is_large, "acme", "other"))
    found = the_finding(connection)
    assert (found.release, found.root_cause.cause) == (None, "traffic_mix")
    assert "tenant=acme went from" in found.summary
    # Nobody declared the segment, so the comparison still fails.
    (p95,) = connection.compare("v1", "v2").rows(named=True)
    assert (p95["verdict"], p95["root_cause"]["segment"]) == ("regression", "tenant=acme")


def test_a_shift_of_the_mix_does_not_hide_a_releases_own_fault(read):
    extra = {"auth": 900 * GROWS, "post_processing": 120 * LATER}
    found = the_finding(stored(read, extra, tier=np.where(GROWS, "paid", "free")))
    assert (found.release, found.root_cause.step) == ("v2", "post_processing")
    assert "tier=paid went from" in found.summary


@pytest.mark.parametrize(
    ("key", "fault_ms", "is_regression"),
    [("tier", 0, False), ("tier", 200, True), ("variant", 0, True)],
)
def test_a_declared_segment_is_adjusted_for_unless_a_release_can_change_it(
    read, key, fault_ms, is_regression
):
    budgets = f'[actions.chat]\np95 = "9s"\nper = ["{key}"]'
    extra = {"auth": 500 * GROWS + fault_ms * LATER}
    connection = stored(read, extra, budgets, **{key: np.where(GROWS, "a", "b")})
    (p95,) = connection.compare("v1", "v2").rows(named=True)
    assert (p95["verdict"] == "regression") == is_regression
    assert not is_regression or p95["root_cause"]["cause"] != "traffic_mix"


def test_only_what_a_release_cannot_cause_is_an_excuse():
    assert all(map(may_excuse, ["region", "http.route", "attributes->>'tier' = 'cached model'"]))
    caused = ["model", "cache_hit", "input_tokens > 4000", "attributes->>'llm.provider' = 'a'"]
    assert not any(map(may_excuse, caused))


def test_a_resources_attribute_is_a_trait_that_selects_its_requests(read):
    connection = stored(read, {"auth": 900 * (POD == 3)}, pod=PODS)
    traffic = connection.traffic("chat", since="all")
    attributes = load_attributes(traffic, "chat")
    traits = {each.label: each for each in common_traits(traffic, "chat", attributes).traits}
    trait = traits["k8s.pod.name = web-3"]
    selected = connection.traffic("chat", since="all", where=trait.where(attributes))
    assert selected.count("chat") == (POD == 3).sum()
