import json

import numpy as np
import polars as pl
import pytest

from tailgate_budgets import load
from tailgate_collector.attribution import attribute
from tailgate_collector.span_table import SCHEMA
from tailgate_demo import BUDGETS_PATH
from tailgate_demo.history import simulate
from tailgate_demo.scenario import MODEL_SLOTS, RELEASES

NOW_NS = 1_800_000_000 * 10**9


@pytest.fixture(scope="module")
def spans():
    return simulate(NOW_NS)


@pytest.fixture(scope="module")
def facts(spans):
    return attribute(spans, load(BUDGETS_PATH).rules)


def of_tier(spans, tier):
    return spans.filter(pl.col("attributes").str.contains(f'tier":"{tier}"'))["span_id"].to_list()


def observed(spans, facts, line, releases):
    requests = facts.requests.with_row_index("request").filter(
        pl.col("action") == line.action, pl.col("release").is_in([r.name for r in releases])
    )
    if line.segment:
        requests = requests.filter(pl.col("span_id").is_in(of_tier(spans, line.segment)))
    if line.metric == "error_rate":
        return (requests["status"] == "error").mean()
    if line.score:
        return requests["scores"].str.json_path_match(f"$.{line.score}").cast(float).mean()
    if line.step:
        steps = facts.steps.filter(pl.col("request").is_in(requests["request"].to_list()))
        ms = steps.filter(step=line.step)["wall_ns"] / 1e6
    elif line.metric == "time_per_token":
        ms = requests["time_per_token_ms"]
    elif line.unit == "count":
        return requests[line.metric].mean()
    else:
        ms = requests[f"{line.metric}_ns"] / 1e6
    return ms.quantile(line.percentile / 100)


def test_the_history_is_a_day_of_valid_spans_labelled_as_simulated(spans):
    assert spans.schema == SCHEMA
    assert spans["span_id"].n_unique() == len(spans) <= 250_000
    assert NOW_NS - 86_400 * 10**9 <= spans["start_ns"].min() < spans["end_ns"].max() <= NOW_NS
    assert set(spans["parent_id"]) - {0} <= set(spans["span_id"])
    assert all(json.loads(text)["tailgate.simulated"] for text in spans["resource"].unique())
    assert all(None not in json.loads(text).values() for text in spans["attributes"].unique())


def test_the_seed_decides_the_history(spans):
    assert simulate(NOW_NS).equals(spans)
    assert not simulate(NOW_NS, seed=1).equals(spans)


def test_the_newest_release_breaks_chat_and_nothing_else(spans, facts):
    budgets = load(BUDGETS_PATH)
    assert budgets.warnings == []

    def above(share, releases):
        return [
            (line.action, line.step, line.label)
            for line in budgets.lines()
            if line.room(observed(spans, facts, line, releases)) < (1 - share) * line.target
        ]

    assert above(0.98, RELEASES[:1]) == above(0.98, RELEASES[1:2]) == []
    broken = [
        ("chat", None, "p95"),
        ("chat", "ann_search", "p95"),
        ("chat", None, "enterprise p95"),
    ]
    assert above(0.98, RELEASES) == above(1.03, RELEASES) == broken


def test_the_queue_keeps_to_its_slots_and_some_requests_wait(spans):
    for calls in spans.filter(name="chat demo-small").partition_by("resource"):
        starts, ends = calls["start_ns"].sort().to_numpy(), calls["end_ns"].sort().to_numpy()
        running = np.arange(1, len(starts) + 1) - np.searchsorted(ends, starts)
        assert running.max() == MODEL_SLOTS
    waits = spans.filter(name="queue").select(pl.col("end_ns") - pl.col("start_ns")).to_series()
    assert 0.01 < (waits > 10**7).mean() < 0.05


def test_the_history_has_the_variety_that_the_pages_show(spans, facts):
    chat = facts.requests.filter(action="chat")
    assert set(chat["status"]) == {"ok", "error", "cancelled"}
    for column in ("region", "cache_hit", "cold_start"):
        assert chat[column].n_unique() == 2
    assert chat["model"].n_unique() == 3
    agent = facts.requests.filter(action="agent", status="ok")
    assert set(agent["model_calls"]) == {1, 2, 3, 4, 5, 6}
    assert (agent["tool_calls"] == agent["model_calls"] - 1).all()
    sessions = spans.filter(name="agent")["attributes"].str.json_path_match("$['session.id']")
    assert 2 < len(sessions) / sessions.n_unique() < 5
    jobs = facts.requests.with_row_index("request").filter(action="index_job")
    queued = facts.steps.filter(pl.col("request").is_in(jobs["request"].to_list()), step="queue")
    assert queued["wall_ns"].median() == pytest.approx(900e6, rel=0.15)


def test_steps_over_budget_have_simulated_stacks_that_cover_their_overrun(spans):
    slow = spans.filter(pl.col("end_ns") - pl.col("start_ns") > 130e6, name="ann_search")
    for row in slow.sample(50, seed=0).rows(named=True):
        lines = json.loads(row["attributes"])["tailgate.profile.stacks"].split("\n")
        overrun_ms = (row["end_ns"] - row["start_ns"]) / 1e6 - 120
        assert sum(float(line.split()[-1]) for line in lines) == pytest.approx(overrun_ms, abs=11)
        assert all("(simulated/" in line for line in lines)
