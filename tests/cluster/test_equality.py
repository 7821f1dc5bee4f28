"""A lake gives the same rows and verdicts as one node, however its spans came."""

import json
from random import Random

import polars as pl
import pytest
from deltalake import DeltaTable

from tailgate_budgets import parse
from tailgate_cluster.jobs import ingest
from tailgate_cluster.lake import Kind, entries, parquet
from tailgate_cluster.serving import updating
from tailgate_collector.pipeline import Writer
from tailgate_sql.read import Filter, Reader
from tests.cluster.lakes import assert_alike
from tests.collector.attribution.random_traces import random_traces
from tests.docs.blocks import find
from tests.support.spans import rows, span, table, traffic

RULES = '[[rules]]\nspan = "a"\nstep = "auth"\n[[rules]]\nspan = "b"\naction = "b"\n'


def awkward_spans(rng, traces):
    """With ids of every size, prompts, and some roots that never come."""
    spans = random_traces(rng, traces, actions=True, models=True)
    high = {low: rng.getrandbits(64) for low in spans["trace_lo"].unique()}
    ids = {old: rng.getrandbits(64) or 1 for old in spans["span_id"]} | {0: 0}
    prompts = [json.dumps({"input.value": str(rng.random()) * 100}) for _ in range(4)]
    own = [rng.choice(prompts) if rng.random() < 0.03 else each for each in spans["attributes"]]
    return spans.with_columns(
        pl.col("span_id", "parent_id").replace_strict(ids, return_dtype=pl.UInt64),
        trace_hi=pl.col("trace_lo").replace_strict(high, return_dtype=pl.UInt64),
        attributes=pl.Series(own),
    ).filter((pl.col("parent_id") != 0) | (pl.col("trace_lo") % 7 != 0))


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2, 3))])
def test_shuffled_and_repeated_spans_with_every_job_between(lake, store, monkeypatch, seed):
    rng = Random(seed)
    monkeypatch.setattr(ingest, "SPANS_PER_TASK", 150)
    monkeypatch.setattr(updating, "MOST_HELD", 40)
    monkeypatch.setitem(entries._MOST_ROWS, entries.INDEX, 16)
    lake.declare('[retention]\nspans = "forever"')
    spans, sleeper = awkward_spans(rng, 100), lake.new_follower()
    sent = pl.concat([spans, spans.sample(fraction=0.2, seed=seed)])
    # Most spans come with their trace, and the rest at any time.
    turns = [low % 5 if rng.random() < 0.9 else rng.randrange(5) for low in sent["trace_lo"]]
    for turn in range(5):
        some = sent.filter(pl.Series(turns) == turn).sample(fraction=1, shuffle=True, seed=seed)
        lake.store(some[::2], some[1::2])
        if turn == 1:
            lake.client(sleeper)
        if turn == 2:
            lake.declare(RULES + '[retention]\nspans = "forever"')
        if rng.random() < 0.7:
            lake.client()
        if rng.random() < 0.6:
            lake.ahead_s += 200
            lake.work(*rng.sample(["overdue roots", "rebuild", "compaction"], 2))
    lake.ahead_s += 200
    lake.work()

    writer = Writer(store)
    writer.use_rules(parse(RULES, "budgets.toml").rules)
    writer.write(spans, live=True)
    writer.stop_waiting(0)
    writer.catch_up(1)
    for follower in (lake.follower, sleeper, lake.new_follower()):
        assert_alike(lake.client(follower), store.client)
    assert lake.follower.store.position().held_from > 0
    health = lake.sql("SELECT accepted, duplicate FROM health")
    assert health == [{"accepted": len(spans), "duplicate": len(sent) - len(spans)}]

    lake.coordinator.publish()
    plain = pl.read_delta(str(lake.folder / "spans"))
    assert sorted(plain["span_id"].reinterpret(signed=False)) == sorted(spans["span_id"])
    requests = DeltaTable(lake.folder / "requests").to_pyarrow_dataset().to_table()
    rollups = pl.read_delta(str(lake.folder / "rollups")).filter(metric="requests")
    assert len(requests) == rollups["requests"].sum() == lake.value("SELECT count(*) FROM requests")
    exec(find("docs/lake.md", "scan_delta").source, example := {})
    assert set(example["p95_by_action"](lake.folder)["action"]) == set(
        requests["action"].to_pylist()
    )


@pytest.mark.slow
def test_the_index_splits_by_key_and_still_finds_every_trace(lake, monkeypatch):
    monkeypatch.setitem(entries._MOST_ROWS, entries.INDEX, 8)
    sent = [traffic([span("ask", 0, 100)] * 6) for _ in range(9)]
    for spans in sent:
        lake.store(spans)
    lake.work("compaction")
    assert lake.snapshot.rows(Kind.INDEX).filter(level=1)["low"].n_unique() > 4
    lake.store(*sent)
    assert lake.sql("SELECT accepted, duplicate FROM health") == [{"accepted": 54, "duplicate": 54}]


def test_a_waterfall_reads_only_the_files_that_hold_its_trace(lake, monkeypatch):
    monkeypatch.setattr(updating, "MOST_HELD", 0)
    monkeypatch.setattr(parquet, "INDEX_ROW_GROUP", 4)
    ours = table(rows(span("ask", 0, 100, span("auth", 0, 30)), at_ms=1e12))
    others = [traffic([span("ask", 0, 100)] * 9) for _ in range(3)]
    for spans in (pl.concat([ours[1], others[0]]), others[1], ours[0], others[2]):
        lake.store(spans)
    connection, read, paths = lake.connect(), parquet.read, set()
    monkeypatch.setattr(parquet, "read", lambda o, f, *a: paths.add(f) or read(o, f, *a))
    trace_id = f"{7:016x}{ours['trace_lo'][0]:016x}"
    assert len(connection.sql(f"FROM trace('{trace_id}')")) == 2
    assert connection.waterfall(trace_id) is not None
    (holder,) = lake.snapshot.groups_of(pl.Series([3]))
    assert {f for f in paths if f.table != entries.INDEX} == {
        holder.file("spans"),
        holder.file("requests"),
    }


def test_a_filter_is_applied_by_the_tasks_that_scan(lake, monkeypatch):
    monkeypatch.setattr(updating, "MOST_HELD", 0)
    tiers = ["pro"] + ["free"] * 19
    lake.store(traffic([span("ask", 0, 100, attributes={"tier": tier}) for tier in tiers]))
    reader, tables, sizes = Reader(lake.client()), lake.follower._scanner.tables, []

    def counting(*asked):
        for scanned in tables(*asked):
            sizes.append(len(scanned))
            yield scanned

    monkeypatch.setattr(lake.follower._scanner, "tables", counting)
    pro = Filter().where(reader.checked("attributes ->> 'tier' = 'pro'", "--where"))
    assert len(reader.requests(pro, "duration", "step_ids")) == 1
    assert sizes == [1]


@pytest.mark.slow
def test_budgets_by_attribute_get_rollups_until_it_has_too_many_values(lake, caplog):
    def asks(users):
        return traffic([span("ask", 0, 100, attributes={"user": f"u{n}"}) for n in users])

    def of_user():
        reader = Reader(lake.client())
        chosen = Filter().where(reader.checked("attributes ->> 'user' = 'u1'", "--where"))
        return reader.has_rollups(chosen), reader.count(chosen)

    lake.store(asks([1, 1, 2]))
    lake.declare('[actions.ask]\np95 = "1s"\nper = ["user"]')
    lake.store(asks([1]))
    assert of_user() == (False, 3)
    lake.work("rebuild")
    assert of_user() == (True, 3)
    lake.store(asks(range(150)))
    lake.work("rebuild")
    assert of_user() == (False, 4)
    assert Reader(lake.client()).count(Filter()) == 154
    assert "'user' has over 100 values" in caplog.text
