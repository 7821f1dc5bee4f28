import polars as pl
import pytest

from tailgate_collector.attribution import attribute
from tailgate_collector.span_table import Kind
from tests.support.spans import MS, rows, span, table

CANCELLED = {"tailgate.cancelled": True}


def critical(root):
    spans = attribute(table(root)).spans
    return {name: ns / MS for name, ns in spans.select("name", "critical_ns").rows() if ns}


@pytest.mark.parametrize(
    ("children", "expected"),
    [
        pytest.param(
            [span("a", 10, 30), span("b", 40, 90)], {"r": 30, "a": 20, "b": 50}, id="in sequence"
        ),
        pytest.param(
            [span("a", 10, 50), span("b", 10, 90)], {"r": 20, "b": 80}, id="the longer branch"
        ),
        pytest.param(
            [span("a", 0, 50.5), span("b", 50, 100)],
            {"a": 50, "b": 50},
            id="a small overlap is charged once, to the later child",
        ),
        pytest.param(
            [span("decode", 0, 90), span("post", 80, 100)],
            {"decode": 80, "post": 20},
            id="a gap goes to the child that was running",
        ),
        pytest.param(
            [span("first", 0, 90.5, attributes=CANCELLED), span("hedge", 60, 90)],
            {"first": 60.5, "hedge": 30, "r": 9.5},
            id="a race's loser only fills gaps",
        ),
        pytest.param(
            [span("slow", 0, 95, attributes={"tailgate.race_loser": True}), span("won", 0, 50)],
            {"won": 50, "slow": 45, "r": 5},
            id="a marked loser too",
        ),
        pytest.param(
            [span("timed out", 0, 100, attributes=CANCELLED), span("quick", 0, 40)],
            {"timed out": 100},
            id="a timeout is blamed",
        ),
        pytest.param(
            [span("background", 0, 500), span("work", 0, 100)],
            {"work": 100},
            id="a task that outlives its parent is not",
        ),
        pytest.param([span("later", 10, 90, follows=True)], {"r": 100}, id="follows from"),
        pytest.param([span("early", -20, 30), span("gone", 120, 150)], {"early": 30, "r": 70}),
        pytest.param([span(f"c{n}", 20, 80) for n in range(5)], {"r": 40, "c4": 60}),
    ],
)
def test_time_is_shared_out(children, expected):
    found = critical(span("r", 0, 100, *children))
    assert sorted(found.values()) == sorted(expected.values())
    assert all(found.get(name, ms) == ms for name, ms in expected.items())
    assert found.keys() == expected.keys() or "c4" in expected  # equal twins: any one of them


def test_a_producers_consumer_is_never_charged():
    send = span("send", 0, 100, span("handle", 10, 90, kind=Kind.CONSUMER), kind=Kind.PRODUCER)
    assert critical(span("r", 0, 100, send)) == {"send": 100}


@pytest.mark.parametrize("skew", [-500, 500])
def test_a_skewed_server_is_shifted_with_its_subtree(skew):
    query = span("query", 30 + skew, 50 + skew)
    server = span("server", 20 + skew, 80 + skew, query, kind=Kind.SERVER)
    root = span("r", 0, 100, span("client", 10, 90, server, kind=Kind.CLIENT))
    assert critical(root) == {"r": 20, "client": 20, "server": 40, "query": 20}


def test_a_parent_cycle_does_not_hide_the_request():
    trace = rows(span("r", 0, 100, span("a", 0, 50, span("b", 0, 40))))
    trace[1]["parent_id"] = trace[2]["span_id"]
    facts = attribute(table(trace))
    assert facts.requests["duration_ns"].to_list() == [100 * MS]
    assert facts.spans["critical_ns"].sum() == 100 * MS


@pytest.mark.parametrize(("size", "deep"), [(10_000, True), (100_000, False)])
def test_very_deep_and_very_wide_traces(size, deep):
    index = pl.int_range(size, dtype=pl.Int64)
    spans = pl.concat([table(span("s", 0, 1))] * size).with_columns(
        span_id=(index + 1).cast(pl.UInt64),
        parent_id=(index if deep else index.clip(0, 1)).cast(pl.UInt64),
        start_ns=index * 10,
        end_ns=pl.when(pl.lit(deep) | (index == 0))
        .then(size * 20 - index)
        .otherwise(index * 10 + 7),
    )
    charged = attribute(spans).spans["critical_ns"]
    assert charged.sum() == size * 20
    assert charged.min() > 0
