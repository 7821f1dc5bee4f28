from collections import Counter
from random import Random

import polars as pl
import pytest

from tailgate_collector.attribution import attribute
from tailgate_collector.span_table import Kind
from tests.collector.attribution.random_traces import random_traces
from tests.support.spans import MS


@pytest.mark.parametrize("seed", range(5))
def test_critical_times_are_never_negative_and_sum_to_the_duration(seed):
    facts = attribute(random_traces(Random(seed), 150, actions=True, models=True))
    assert facts.spans["critical_ns"].min() >= 0
    assert facts.steps["critical_ns"].min() >= 0
    assert (facts.steps["wall_ns"] >= facts.steps["critical_ns"]).all()

    sums = facts.steps.drop("step", "call_ns").group_by("request", maintain_order=True).sum()
    assert sums["critical_ns"].to_list() == facts.requests["duration_ns"].to_list()
    assert sums["before_token_ns"].to_list() == facts.requests["ttft_ns"].fill_null(0).to_list()

    outermost = facts.spans.group_by("request_id").agg(pl.col("critical_ns").sum()).drop_nulls()
    paired = outermost.join(facts.requests, left_on="request_id", right_on="span_id")
    assert len(paired) == len(outermost)
    assert paired["critical_ns"].to_list() == paired["duration_ns"].to_list()


@pytest.mark.parametrize("seed", range(3))
def test_the_columnar_path_agrees_with_the_rules_applied_a_millisecond_at_a_time(seed):
    spans = random_traces(Random(seed), 40)
    charged = attribute(spans).spans.filter(pl.col("critical_ns") > 0)
    expected = Counter()
    for trace in spans.partition_by("trace_lo"):
        root, *others = trace.rows(named=True)
        expected.update(_owners(root, others, 0, root["start_ns"], root["end_ns"]).values())
    assert dict(charged.select("span_id", pl.col("critical_ns") // MS).rows()) == expected


def _owners(parent, spans, shift, start, end):
    """Which span owns each millisecond from `start` to `end`."""
    slack = (parent["end_ns"] - parent["start_ns"]) // 100
    children = []
    for child in (span for span in spans if span["parent_id"] == parent["span_id"]):
        kinds, moved = (parent["kind"], child["kind"]), 0
        least, most = (parent[edge] - child[edge] for edge in ("start_ns", "end_ns"))
        if kinds == (Kind.CLIENT, Kind.SERVER) and least <= most:
            moved = min(max(0, least), most)
        first = max(child["start_ns"] + shift + moved, start)
        last = min(child["end_ns"] + shift + moved, end)
        if last > first and not child["follows"] and kinds != (Kind.PRODUCER, Kind.CONSUMER):
            own = {"first": first, "last": last, "shift": shift + moved, "over": moved - most}
            children.append(child | own)
    children.sort(key=lambda c: (c["last"], -c["first"], c["start_ns"], c["span_id"]), reverse=True)

    def lost(child):
        winners = (c for c in children if c["status"] != 2 and "cancelled" not in c["attributes"])
        just_after = any(0 <= child["last"] - winner["last"] <= slack for winner in winners)
        return "loser" in child["attributes"] or ("cancelled" in child["attributes"] and just_after)

    chain, cursor = [], end
    for child in children:
        if child["over"] <= slack and not lost(child) and child["last"] <= cursor + slack:
            chain.append(child)
            cursor = min(cursor, child["first"])
    owners = dict.fromkeys(range(start, end, MS), parent["span_id"])
    for child in reversed(chain + children):
        owners |= _owners(child, spans, child["shift"], child["first"], child["last"])
    return owners
