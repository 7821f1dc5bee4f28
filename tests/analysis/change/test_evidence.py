import pytest

from tailgate_analysis.change import (
    around_onset,
    compare,
    evidence_of_finding,
    example_of,
    pair_of,
    regressions,
    sides,
    usual_pair,
)
from tailgate_analysis.change.pairs import Pair
from tailgate_analysis.selection import Selection, Traffic
from tests.support.spans import span, traffic


def chat(search_ms, total_ms):
    return span("chat", 0, total_ms, span("ann_search", 0, search_ms))


@pytest.fixture
def source(read):
    """In v2 the search is slow, and in every other request slower still."""
    old = [chat(20, 100 + n % 7) for n in range(150)]
    new = [chat(350 if n % 2 else 300, 400 + n % 7) for n in range(150)]
    return read(traffic(old, hours_ago=0.8, release="v1"), traffic(new, release="v2")).source


@pytest.mark.parametrize("release", [None, "v2"])
def test_each_side_has_a_request_near_its_percentile(source, release):
    chosen = Traffic(source, Selection(release=release))
    (found,) = regressions(chosen)
    evidence = evidence_of_finding(chosen, found)
    before, after = evidence.baseline.example, evidence.candidate.example
    assert (before["release"], before["duration_ms"]) == ("v1", found.baseline_ms)
    assert (after["release"], after["duration_ms"]) == ("v2", found.candidate_ms)
    assert after["steps"]["ann_search"] == 350
    assert example_of(chosen, found) == after


def test_a_findings_ranges_give_its_figures_again(source):
    (found,) = regressions(Traffic(source, Selection()))
    pair = pair_of(found)
    (again,) = compare(*sides(source, Selection(), pair.baseline, pair.candidate))
    assert (again.change_ms, again.baseline_requests) == (found.change_ms, 150)
    since, until = around_onset(found)
    assert since < found.started_at < until


def test_the_usual_pair_is_the_last_two_releases_or_else_the_halves(source):
    assert usual_pair(Traffic(source, Selection())) == Pair("v1", "v2", 300)
    only = Selection(where="release = 'v2'")
    halves = usual_pair(Traffic(source, only))
    both = sides(source, only, halves.baseline, halves.candidate)
    assert sum(side.scope.requests for side in both) == 150
    assert min(side.scope.requests for side in both) > 40
    assert usual_pair(Traffic(source, Selection(where="false"))) is None
