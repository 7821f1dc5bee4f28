import random

import numpy as np
import pytest

from tailgate_analysis.explain import over_time, release_starts
from tailgate_analysis.stats import percentile
from tailgate_analysis.traces import ORDERS, Listing, example_near, list_requests, neighbours
from tailgate_analysis.verdicts import ranked_actions
from tailgate_dashboard.charts import query_chart
from tailgate_sql.query import EXAMPLE_QUERIES
from tests.collector.attribution.test_calls import call
from tests.support.spans import span, traffic


def chats(durations, **labels):
    return traffic([span("chat", 0, ms) for ms in durations], **labels)


@pytest.mark.parametrize("weighted", [False, True])
def test_each_interval_has_the_percentile_of_its_requests_or_a_gap(read, store, weighted):
    draw = random.Random(1)
    batches = [
        chats([draw.uniform(1, 900) for _ in range(count)], hours_ago=age, release=f"v{count}")
        for count, age in ((100, 9), (37, 5), (1, 1))
    ]
    connection = read(*batches)
    if weighted:
        store.execute("UPDATE _requests SET weight = 1 + span_id % 7")
    selected, requests = connection.traffic(), connection.requests()
    series = over_time(selected, "chat", [7, 50, 95, 100])

    assert sum(series.requests) == 138 and 0 in series.requests
    for rank, values in series.values.items():
        for start, value in zip(series.starts, values, strict=True):
            began = requests["started_at"]
            inside = requests.filter((began >= start) & (began < start + series.width))
            weights = inside["weight"].to_numpy().astype(np.float64)
            assert value == percentile(inside["duration_ms"].to_numpy(), rank, weights)
    assert [release for release, _ in release_starts(selected, "chat")] == ["v37", "v1"]


@pytest.mark.parametrize("order", ORDERS)
def test_previous_and_next_walk_the_list_through_ties(read, order):
    selected = read(chats([5.1, 0.3, 5.1, 5.1, 70.7, 0.3], apart_ms=0)).traffic()
    listing = Listing(order=order)
    listed = list_requests(selected, listing, 10)
    ids = [None, *(request["span_id"] for request in listed), None]
    assert len(listed) == 6
    for place, request in enumerate(listed):
        beside = neighbours(selected, listing, request)
        assert [other and other["span_id"] for other in beside] == [ids[place], ids[place + 2]]


def test_an_example_is_the_request_at_the_percentile(read):
    connection = read(chats(range(1, 101)))
    example = example_near(connection.traffic(), "chat", 95)
    assert connection.waterfall(example["trace_id"]).request["duration_ms"] == 95


def test_actions_are_ranked_worst_first_and_a_steps_breach_counts(read):
    budgets = """
        actions.fine.p95 = "1s"
        actions.absent.p95 = "1s"
        actions.slow.p95 = "10ms"
        actions.stepped = { p95 = "1s", steps = { auth = "1ms" } }
    """
    names = ["free", "fine", "slow", "stepped"] * 100
    spans = traffic([span(name, 0, 50, span("auth", 0, 9)) for name in names])
    ranked = ranked_actions(read(spans, budgets=budgets).traffic())
    assert [(each.action, each.verdict) for each in ranked] == [
        ("slow", "breach"),
        ("stepped", "breach"),
        ("absent", "no_data"),
        ("fine", "ok"),
        ("free", None),
    ]


def test_every_example_can_be_charted_and_leaves_out_load_tests(read):
    connection = read(chats([1, 2, 3]))
    before = [connection.sql(sql) for sql in EXAMPLE_QUERIES.values()]
    assert all(query_chart(result)["description"] for result in before)
    marks = {"tailgate.load.run": "r"}
    read(traffic([span("chat", 0, 4000, call(0, 900, 50), attributes=marks, status=2)]))
    for sql, result in zip(EXAMPLE_QUERIES.values(), before, strict=True):
        assert sorted(connection.sql(sql).rows()) == sorted(result.rows()), sql


def test_the_schema_lists_public_views_with_comments(read):
    views = {view.name: view for view in read().source.reader.views()}
    assert {"requests", "budget_status", "trace(id)"} <= set(views)
    assert not any(name.startswith("_") for name in views)
    assert all(comment for _, _, comment in views["requests"].columns)
