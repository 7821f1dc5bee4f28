"""Rollups against the requests themselves, whatever has happened to the store."""

import math
import time
from datetime import UTC, datetime, timedelta
from random import Random

import numpy as np
import polars as pl
import pytest

from tailgate_analysis import Connection
from tailgate_analysis.alerting import evaluate
from tailgate_analysis.explain import heat_map, histogram, over_time
from tailgate_analysis.selection import Source, scope
from tailgate_budgets import parse
from tailgate_budgets.model import Retention
from tailgate_collector.pipeline.writer import Writer
from tailgate_sql.read import EDGES, Filter, Reader
from tailgate_sql.store import Pruner, rollups
from tests.support.spans import HOUR_MS, rows, span, table, traffic

BUDGETS = """
window = "3d"
[actions.chat]
objective = "3d"
p50 = "{p50}ms"
p95 = "{p95}ms"
max = "{most}ms"
max_errors = "6%"
per = ["region"]
[actions.chat.segments.pro]
where = "attributes->>'tier' = 'pro'"
p90 = "{p95}ms"
[actions.chat.steps]
search = {{ p95 = "{step}ms", max = "90ms", per_call = {{ p90 = "30ms" }}, calls = {{ p95 = 2 }} }}
"""
RULE = '[[rules]]\nspan = "lookup"\nstep = "search"\n'
DAY_S = 86_400


@pytest.fixture(autouse=True)
def always_rollups(monkeypatch):
    monkeypatch.setattr(scope, "MOST_EXACT", 0)


def traces(rng, count, hours=50):
    began = time.time() * 1000 - hours * HOUR_MS
    for _ in range(count):
        ms = 100 * rng.lognormvariate(0, 0.5)
        names = rng.choices(["search", "lookup"], k=rng.randrange(4))
        children = [
            span(name, n * ms / 4, (n + rng.random()) * ms / 4) for n, name in enumerate(names)
        ]
        root = span(
            "chat",
            0,
            ms,
            *children,
            attributes={"tier": rng.choice(["free", "pro"])},
            status=2 * (rng.random() < 0.05),
            trace_state=rng.choice([None, None, "ot=th:8", "ot=th:c"]),
        )
        resource = {"cloud.region": rng.choice(["eu", "us"]), "service.version": "v1"}
        yield rows(root, at_ms=began + rng.random() * hours * HOUR_MS - 1000, resource=resource)


def connected(store, text):
    budgets = parse(text, "budgets.toml")
    writer = Writer(store)
    writer.budgets = lambda: budgets
    return writer, Connection(Source(store.client, lambda: budgets))


def deliver_badly(writer, rng, made):
    """In pieces, some twice, and some roots again with a later end, rolling up now and then."""
    spans = table(*made)
    longer = spans.filter(parent_id=0).sample(30, seed=1).with_columns(pl.col("end_ns") + 10**8)
    mixed = pl.concat([spans, spans.sample(50, seed=2), longer]).sample(
        fraction=1, shuffle=True, seed=3
    )
    for piece in mixed.iter_slices(len(mixed) // 5 + 1):
        writer.write(piece)
        if rng.random() < 0.7:
            writer.catch_up(1)


def assert_agree(rolled, exact):
    keys = ["step", "metric", "percentile", "segment"]
    rolled, exact = rolled.sort(keys), exact.sort(keys)
    assert set(rolled["method"]) == {"rollups"}
    assert set(exact["method"]) == {"exact"}
    assert rolled.select(*keys, "requests").equals(exact.select(*keys, "requests"))
    for ours, true in zip(rolled.rows(named=True), exact.rows(named=True), strict=True):
        assert {ours["verdict"], true["verdict"]} != {"ok", "breach"}
        if true["percentile"] in (None, 100) or true["unit"] == "count":
            assert ours["observed"] == pytest.approx(true["observed"], rel=1e-12)
        else:
            assert true["observed"] <= ours["observed"] <= true["observed"] * 1.01
            assert (ours["low"] or 0) <= true["observed"] <= (ours["high"] or math.inf)


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 12))]
)
def test_verdicts_agree_under_late_repeated_and_reattributed_spans_and_retention(
    store, seed, monkeypatch
):
    monkeypatch.setattr(rollups, "_PARTS_PER_MERGE", 3)
    rng = Random(seed)
    ceilings = {
        name: round(ms * rng.uniform(0.85, 1.15), rng.choice([-1, 1]))
        for name, ms in {"p50": 100, "p95": 235, "most": 500, "step": 60}.items()
    }
    writer, tg = connected(store, BUDGETS.format(**ceilings))
    deliver_badly(writer, rng, traces(rng, 700))
    writer.catch_up(1)
    writer.use_rules(parse(RULE, "budgets.toml").rules)
    while writer.rebuild_some() is not None:
        pass
    old_batches = store.last_batch()
    deliver_badly(writer, rng, traces(rng, 300))

    now = datetime.now(UTC)
    since, until = (now - timedelta(hours=rng.uniform(*hours)) for hours in ((30, 49), (1, 9)))
    for window in ({"since": "all"}, {"since": since, "until": until}):
        exact = tg.budget_status(exact=True, **window)
        assert_agree(tg.budget_status(**window), exact)
    spent = "SELECT * EXCLUDE (burn_rate, runs_out_at) FROM error_budgets"
    assert tg.sql(spent).equals(tg.sql(spent, exact=True))

    before = tg.budget_status(exact=True, since="all")
    later = "now() + INTERVAL 50 DAY"
    store.execute(
        f"UPDATE _batches SET aged_from = {later}, arrived_at = {later} WHERE batch > {old_batches}"
    )
    pruner = Pruner(store)
    while pruner.remove_some(Retention(), time.time() + 100 * DAY_S):
        pass
    assert tg.sql("SELECT count(*) FROM requests").item() == 300
    assert_agree(tg.budget_status(since="all"), before)
    assert tg.steps("chat", since="all").filter(step="search")["requests"].item() > 300
    assert "include 700 requests past retention" in tg.traffic(since="all").method
    while pruner.remove_some(Retention(), time.time() + 500 * DAY_S):
        pass
    assert tg.traffic(since="all").scope.requests == 0


def test_a_bucket_is_at_most_a_hundredth_wide_and_sql_finds_the_same_one(store):
    assert np.max(EDGES[2:] / EDGES[1:-1]) <= 1.01 + 1e-12
    edges = EDGES[(EDGES >= 1e-3) & (EDGES < 1e7)]
    values = np.concatenate([[0, 1e-9], edges, edges + 1e-6, edges - 1e-6])
    found = store.execute("SELECT _bucket(v) FROM incoming", incoming=pl.DataFrame({"v": values}))
    assert (found.to_series().to_numpy() == np.searchsorted(EDGES, values)).all()


@pytest.fixture
def rolled(store):
    writer, tg = connected(store, BUDGETS.format(p50=90, p95=120, most=9000, step=60))
    writer.write(table(*traces(Random(0), 1500, hours=2)))
    writer.catch_up(1)
    return tg


def test_charts_burn_rates_and_samples_count_what_the_requests_do(rolled, store):
    ours, true = rolled.traffic(), rolled.traffic(exact=True)
    series, exact = (over_time(each, "chat", [95]) for each in (ours, true))
    assert series.requests == exact.requests
    assert series.values[95] == pytest.approx(exact.values[95], rel=0.01)
    weight = rolled.sql("SELECT sum(weight) FROM requests").item()
    assert sum(histogram(ours, "chat", "duration").counts) == weight
    assert sum(count for *_, count in heat_map(ours, "chat", "duration").cells) == weight
    assert ours.actions()["requests"].to_list() == [1500]
    assert ours.steps("chat")["requests"].equals(true.steps("chat")["requests"])

    found = evaluate(rolled.source)
    burn = next(b for b in found.burns if b.budget.percentile == 95 and b.rule.long_ms == HOUR_MS)
    over = "SELECT count(*) FROM requests WHERE duration_ms > 120 AND started_at >= ?"
    assert burn.long.bad == rolled.sql(over, [found.time - timedelta(hours=1)]).item() > 0

    for one_in in (16, 20, 64, 300):
        part = Filter(share=1 / one_in)
        plain = store.execute(f"SELECT trace_id FROM _request_rows WHERE {part.sql} ORDER BY 1")
        assert Reader(store.client).requests(part, "trace_id", order_by=["trace_id"]).equals(plain)


@pytest.mark.parametrize(
    ("where", "method"),
    [
        ("region = 'eu' AND status != 'duration_ms'", "rollups"),
        ("attributes ->> '$.tier' IN ('pro') -- it's", "rollups"),
        ("duration_ms > 50", "exact"),
        ('"Duration_MS" > 50', "exact"),
        ("(attributes->>'plan') IS NULL", "exact"),
        ("json_array_length(json_keys(attributes)) = 1", "exact"),
        ("/* it's */ ttft_ms IS NULL OR region = 'eu'", "exact"),
    ],
)
def test_a_condition_uses_rollups_only_where_they_cover_it(rolled, where, method):
    found = rolled.budget_status(where=where).row(0, named=True)
    count = rolled.sql(f"SELECT count(*) FROM requests WHERE {where}").item()
    assert (found["method"], found["requests"]) == (method, count)


def test_an_attribute_with_too_many_values_is_left_to_the_requests(store, caplog):
    writer, tg = connected(store, '[actions.chat]\np50 = "1s"\nper = ["user"]')
    roots = (span("chat", 0, 5, attributes={"user": n}) for n in range(rollups.MOST_VALUES + 1))
    writer.write(table(*roots))
    writer.catch_up(1)
    assert "'user' has over 100 values" in caplog.text
    methods = tg.budget_status(since="all")["method"].to_list()
    assert methods == ["rollups"] + ["exact"] * 101
    assert len(store.execute("FROM _series")) == 1


def test_what_needs_the_requests_says_so_when_only_rollups_are_left(store, cli, tmp_path):
    (tmp_path / "budgets.toml").write_text('[actions.chat]\np95 = "1s"')
    writer = Writer(store)
    writer.write(traffic([span("chat", 0, 50)] * 200, release="v1", hours_ago=3))
    while Pruner(store).remove_some(Retention(), time.time() + 100 * DAY_S):
        pass
    writer.write(traffic([span("chat", 0, 500)] * 200, release="v2", hours_ago=1))
    store.close()
    assert cli("check", "--release", "v1").code == 0
    for command in ("check --baseline v1", "whatif --release v1", "pareto --release v1"):
        result = cli(*command.split())
        assert (result.code, "has left only their rollups" in result.err) == (2, True)
    assert "Cannot tell" in cli("regressions", "--until", "2h").out
