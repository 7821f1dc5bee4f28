import json
from contextlib import closing

import numpy as np
import pytest

from tailgate_analysis import connect
from tailgate_collector.pipeline.writer import Writer
from tailgate_sql.store import Store
from tests.support.spans import span, traffic

COSTS = np.geomspace(200, 2000, 30)[np.random.default_rng(0).permutation(30)]


@pytest.fixture
def run(tmp_path):
    """Stores a run of 30 prompts whose costs span a factor of ten, and vary by 5% between runs."""
    rng = np.random.default_rng(1)

    def add(release, factor=1, key="test.case.name", repeats=1, failing=(), first=0, db=None):
        roots = [
            span(
                "chat",
                0,
                1 if case in failing else ms + 20,
                span("decode", 0, 1 if case in failing else ms),
                status=2 * (case in failing),
                attributes={key: f"q{case}"},
            )
            for _ in range(repeats)
            for case, ms in enumerate(COSTS * factor * rng.lognormal(0, 0.05, 30))
            if case >= first
        ]
        with closing(Store.open(tmp_path / (db or "tailgate.duckdb"))) as store:
            Writer(store).write(traffic(roots, release=release, hours_ago=3 - int(release[1])))

    return add


def check(cli, *arguments):
    result = cli("check", "--format", "json", "--baseline", *arguments)
    answer = json.loads(result.out)
    return result.code, answer["actions"][0], answer["summary"]


@pytest.mark.parametrize(("factor", "code"), [(1.02, 0), (1.1, 1)])
def test_thirty_cases_settle_it_unasked(cli, run, factor, code):
    run("v1")
    run("v2", factor)
    got, chat, summary = check(cli, "v1")
    assert (got, chat["paired_by"], chat["cases"]) == (code, "test.case.name", 30)
    assert chat["centre"]["low"] < factor - 1 < chat["centre"]["high"]
    assert ("in the typical request is ruled out" in summary) == (code == 0)
    assert not code or chat["root_cause"]["step"] == "decode"


@pytest.mark.slow
def test_another_key_is_suggested_and_a_wrong_one_is_refused(cli, run, budgets, tmp_path):
    budgets('[actions.chat]\np95 = "1min"')
    run("v1", key="prompt.id", repeats=3)
    run("v2", 1.1, key="prompt.id", repeats=3)
    code, chat, _ = check(cli, "v1")
    assert (code, "--pair-by prompt.id" in " ".join(chat["notes"])) == (3, True)
    assert check(cli, "v1", "--pair-by", "prompt.id")[0] == 1
    paired = connect(tmp_path / "tailgate.duckdb").compare("v1", pair_by="prompt.id")
    assert paired["verdict"].to_list() == ["regression"]
    wrong = cli("compare", "--baseline", "v1", "--pair-by", "promt.id")
    assert (wrong.code, "nearest is 'prompt.id'" in wrong.err) == (2, True)


def test_a_saved_baseline_pairs_what_both_sides_ran(cli, run):
    run("v1", db="main.duckdb", first=5)
    cli("check", "--db", "main.duckdb", "--save-baseline", "main.parquet")
    run("v2", repeats=2)
    code, chat, _ = check(cli, "main.parquet")
    assert (code, chat["cases"], chat["candidate_requests"]) == (0, 25, 50)
    assert "10 requests of the candidate" in chat["notes"][0]


@pytest.mark.parametrize("failing", [4, 30])
def test_fast_failures_earn_no_pass(cli, run, failing):
    run("v1")
    run("v2", failing=range(failing))
    code, chat, _ = check(cli, "v1", "--allow-unclear")
    assert (code, "did not succeed" in chat["notes"][0]) == (3, True)


@pytest.mark.parametrize(("repeats", "code", "named"), [(1, 3, []), (3, 1, ["q0", "q1"])])
def test_a_few_much_slower_cases_never_pass_and_fail_if_they_repeat(cli, run, repeats, code, named):
    run("v1", repeats=repeats)
    run("v2", np.array([4, 3] + [1] * 28), repeats=repeats)
    got, chat, _ = check(cli, "v1")
    assert (got, chat["slower_cases"]) == (code, named)
    assert "q0" in " ".join([chat["summary"], *chat["notes"]])


def test_without_pairs_the_median_shows_what_too_few_requests_hide_at_p95(cli, fill):
    fill(100, 30, release="v1", hours_ago=2)
    fill(150, 30, release="v2")
    code, chat, _ = check(cli, "v1")
    assert (code, chat["percentile"], chat["root_cause"]["step"]) == (1, 50, "ann_search")
