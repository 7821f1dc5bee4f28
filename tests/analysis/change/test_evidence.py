import pytest

from tailgate_analysis import Traffic
from tailgate_analysis.change import comparing as compare
from tailgate_analysis.change import findings, pairs
from tailgate_analysis.change.evidence import evidence_of_finding
from tailgate_analysis.change.examples import example_of
from tailgate_analysis.selection.scope import Selection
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
    (found,) = findings.regressions(chosen)
    evidence = evidence_of_finding(chosen, found)
    before, after = evidence.baseline.example, evidence.candidate.example
    assert (before["release"], before["duration_ms"]) == ("v1", found.baseline_ms)
    assert (after["release"], after["duration_ms"]) == ("v2", found.candidate_ms)
    assert after["steps"]["ann_search"] == 350
    assert example_of(chosen, found) == after


def test_a_findings_ranges_give_its_figures_again(source):
    (found,) = findings.regressions(Traffic(source, Selection()))
    pair = pairs.pair_of(found)
    (again,) = compare.compare(*compare.sides(source, Selection(), pair.baseline, pair.candidate))
    assert (again.change_ms, again.baseline_requests) == (found.change_ms, 150)
    since, until = pairs.around_onset(found)
    assert since < found.started_at < until


def test_the_usual_pair_is_the_last_two_releases_or_else_the_halves(source):
    assert pairs.usual_pair(Traffic(source, Selection())) == pairs.Pair("v1", "v2", 300)
    only = Selection(where="release = 'v2'")
    halves = pairs.usual_pair(Traffic(source, only))
    sides = compare.sides(source, only, halves.baseline, halves.candidate)
    assert sum(side.scope.requests for side in sides) == 150
    assert min(side.scope.requests for side in sides) > 40
    assert pairs.usual_pair(Traffic(source, Selection(where="false"))) is None
