import math
import time

import numpy as np
import polars as pl
import pytest

from tailgate_analysis import connect
from tailgate_budgets import TailgateError, parse
from tailgate_budgets.model import Retention
from tailgate_collector.pipeline.writer import Writer, WriteResult
from tailgate_sql.store import Pruner
from tests.collector.pipeline.sending import rows
from tests.support.otlp import as_json, otlp_spans
from tests.support.spans import span, table, traffic

DAY_S = 86_400
SIZES = "SELECT (SELECT count(*) FROM spans), (SELECT count(*) FROM requests)"


def prune(writer, days_later, **limits):
    pruner = Pruner(writer.store)
    while pruner.remove_some(Retention(**limits), time.time() + days_later * DAY_S):
        pass
    return rows(writer.store, SIZES)[0]


def test_spans_go_before_facts_and_age_counts_from_the_later_of_arrival_and_time(store, caplog):
    writer = Writer(store)
    old, ahead = (
        traffic([span("r", 0, 9, span(step, 0, 5))], hours_ago=24 * days, release=step)
        for step, days in (("auth", 400), ("embed", -10))
    )
    writer.write(pl.concat([old, ahead]))
    assert prune(writer, 13) == (4, 2)
    assert prune(writer, 15) == (2, 2)
    assert "removed 2 spans by age, imported ones among them" in caplog.text
    assert rows(store, "SELECT count(*) FROM resources") == [(2,)]  # which `per` may need
    assert prune(writer, 25) == (0, 2)
    assert prune(writer, 91) == (0, 1)
    assert rows(store, "SELECT count(*) FROM resources") == [(1,)]
    assert prune(writer, 101) == (0, 0)
    assert rows(store, "SELECT removed_spans, removed_requests FROM health") == [(4, 2)]
    prune(writer, 420)  # rollups name steps too
    left = [len(store.execute(f"FROM {name}")) for name in ("_batches", "_traces", "_steps")]
    assert left == [0, 0, 1]


def test_late_spans_and_rebuilds_leave_facts_whose_spans_have_expired(store):
    writer, spans = Writer(store), traffic([span("r", 0, 9, span("auth", 0, 5))])
    writer.write(spans)
    facts = rows(store, "FROM request_steps ORDER BY ALL")
    prune(writer, 15)
    assert writer.write(spans[1:]) == WriteResult(expired=1)
    assert writer.write(pl.concat([spans, table(span("new", 0, 1))])) == WriteResult(1, expired=2)
    writer.use_rules([], force=True)
    while writer.rebuild_some() is not None:
        pass
    assert rows(store, "FROM request_steps WHERE action = 'r' ORDER BY ALL") == facts


@pytest.mark.slow
def test_size_frees_the_oldest_live_spans_before_any_import(store):
    def used():
        store.execute("CHECKPOINT")
        return rows(store, "SELECT disk_used_bytes FROM health")[0][0]

    writer = Writer(store)
    writer.write(table(span("imported", 0, 1, span("auth", 0, 1))))
    # DuckDB frees whole row groups of 122,880, and the first of them holds the import.
    ids = np.random.default_rng(0).integers(1, 2**63, (2, 250_000), np.uint64)
    roots = table(span("r", 0, 1)).sample(ids.shape[1], with_replacement=True)
    writer.write(roots.with_columns(trace_lo=ids[0], span_id=ids[1]), live=True)
    limit = used() - 1
    assert prune(writer, 0, max_bytes=limit)[0] == 250_002  # too fresh
    assert prune(writer, 1, max_bytes=limit) == (2, 250_001)
    assert used() <= limit


def test_senders_drops_are_each_instances_latest_total(store):
    for instance, total in (("a", 3), ("a", 5), ("b", 2)):
        resource = {"service.instance.id": instance, "tailgate.dropped_spans": total}
        Writer(store).write(traffic([span("r", 0, 1)], **resource))
    assert rows(store, "SELECT dropped_by_senders FROM health") == [(7,)]


def test_an_idle_store_is_backed_up_without_what_import_dropped(cli, tmp_path):
    secret = {"attributes": [{"key": "input.value", "value": {"stringValue": "SECRET"}}]}
    (tmp_path / "t.json").write_bytes(as_json([one | secret for one in otlp_spans([5])]))
    (tmp_path / "budgets.toml").write_text('drop_attributes = ["input.*"]')
    assert (cli("import", "t.json").code, cli("backup", "copy.duckdb").code) == (0, 0)
    assert connect("copy.duckdb").sql("SELECT attributes FROM spans").rows() == [("{}",)] * 2
    assert "exists already" in cli("backup", "copy.duckdb").err
    assert "cannot write" in cli("backup", "missing/copy.duckdb").err


def test_limits_are_read_as_people_write_them():
    read = parse('[retention]\nSpans = "Forever"\nmax-size = "1.5 GiB"', "budgets.toml").retention
    assert read == Retention(spans_ms=math.inf, facts_ms=math.inf, max_bytes=1.5 * 2**30)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[retention]\nmax_size = 10", "not a size"),
        ('[retention]\nfacts = "6M"', "minutes or months"),
        ('[retention]\nspans = "9d"\nfacts = "2d"', "shorter than spans"),
        ('drop_attributes = "a, b"', "expected a list"),
    ],
)
def test_ambiguous_limits_are_refused(text, message):
    with pytest.raises(TailgateError, match=message):
        parse(text, "budgets.toml")
