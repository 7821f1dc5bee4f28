from contextlib import closing
from random import Random

import polars as pl
import pytest

from tailgate_budgets import Rule
from tailgate_collector.pipeline.writer import Writer, WriteResult
from tailgate_sql.query import Query
from tailgate_sql.store import Store
from tests.collector.attribution.random_traces import random_traces
from tests.support.spans import rows, span, table, traffic


def contents(store):
    views = ("spans", "requests", "request_steps", "phases")
    return [store.client.run(Query(f"FROM {view} ORDER BY ALL")).to_pylist() for view in views]


@pytest.mark.parametrize("seed", range(3))
def test_order_batching_and_repeats_of_delivery_change_nothing(store, tmp_path, seed):
    rng = Random(seed)
    spans = random_traces(rng, 25, actions=True, models=True)
    rivals = spans.sample(10, seed=seed).with_columns(pl.col("end_ns") + 5, name=pl.lit("rival"))
    spans = pl.concat([spans, rivals])
    Writer(store).write(spans)

    deliveries = pl.concat([spans, spans.sample(fraction=0.5, seed=seed)])
    deliveries = deliveries.sample(fraction=1, shuffle=True, seed=seed)
    with closing(Store.open(tmp_path / "shuffled.duckdb")) as shuffled:
        writer = Writer(shuffled)
        for part in deliveries.iter_slices(len(deliveries) // rng.randint(3, 7)):
            writer.write(part)
        assert contents(shuffled) == contents(store)


def test_writing_twice_adds_nothing_and_rewrites_nothing(store):
    spans, writer = table(span("r", 0, 10, span("auth", 0, 5))), Writer(store)
    assert writer.write(spans) == WriteResult(new=2)
    assert writer.write(spans) == WriteResult(duplicates=2)
    assert store.setting("last_batch") == "1"


def test_a_late_root_replaces_the_request_that_stood_in_for_it(read):
    spans = table(span("page", 0, 100, span("api", 10, 90, kind=2)))
    assert read(spans[1:]).sql("SELECT action FROM requests").rows() == [("api",)]
    assert read(spans[:1]).sql("SELECT action FROM requests").rows() == [("page",)]


def test_a_release_label_is_kept_until_another_is_given(read):
    spans = traffic([span("r", 0, 1)], release="own")
    releases = [
        read(spans.with_columns(release_label=pl.lit(label, pl.String)))
        .requests()["release"]
        .item()
        for label in (None, "v2", None, "v1")
    ]
    assert releases == ["own", "v2", "v2", "v1"]


def test_new_rules_rebuild_stored_facts_while_spans_keep_arriving(store, read):
    def lookup():
        return table(span("r", 0, 10, span("SELECT emb", 0, 5)))

    connection, writer = read(lookup(), lookup()), Writer(store)
    writer.use_rules([Rule(span="SELECT*", step="ann_search")])
    writer.write(lookup())
    while writer.rebuild_some() is not None:
        pass
    steps = connection.sql("SELECT step, count(*) FROM request_steps GROUP BY ALL ORDER BY ALL")
    assert steps.rows() == [("ann_search", 3), ("other", 3)]


def test_a_live_top_without_its_parent_becomes_a_request_when_that_is_overdue(store):
    def actions():
        return store.execute("SELECT action FROM requests")["action"].to_list()

    writer = Writer(store)
    root, *below = rows(span("ask", 0, 9, span("answer", 1, 8, span("embed", 2, 3))))
    writer.write(table(below), live=True)
    assert (writer.stop_waiting(), actions()) == (False, [])
    assert (writer.stop_waiting(0), actions()) == (True, ["answer"])
    writer.use_rules([], force=True)
    writer.rebuild_some()
    assert actions() == ["answer"]
    writer.write(table([root]), live=True)
    assert actions() == ["ask"]


def test_a_sender_s_count_of_drops_does_not_make_it_another_resource(store):
    writer = Writer(store)
    for counts in ([7, 3], [9], [8]):
        resources = ({"tailgate.dropped_spans": count} for count in counts)
        writer.write(table(*(rows(span("ask", 0, 1), resource=each) for each in resources)))
    assert store.execute("SELECT count(*) FROM resources").item() == 1
    assert store.missing_data()["dropped_by_senders"] == 9


def test_spans_attributed_beforehand_give_the_same_store(store):
    spans = random_traces(Random(5), 40, actions=True, models=True)
    writer, views = Writer(store), ("spans", "requests", "request_steps", "phases")
    writer.write(spans, live=True)
    whole = [store.execute(f"FROM {view} ORDER BY ALL") for view in views]
    store.remove(store.locate(spans))
    for part in (spans[:60], pl.concat([spans[50:], spans[-9:]])):
        result = writer.write(writer.prepare([part], attributes=True), live=True)
    assert (result.new, result.duplicates) == (len(spans) - 60, 19)
    for view, expected in zip(views, whole, strict=True):
        assert store.execute(f"FROM {view} ORDER BY ALL").equals(expected)
