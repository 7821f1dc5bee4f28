"""`connect()` and SQL, on the release's store."""

from datetime import UTC, datetime, timedelta

import duckdb
import pytest

from tailgate_analysis import Connection, TailgateError, Traffic, connect
from tests.compat.harness import CHAT_TRACE, assert_as_released, table

FILTERS = {
    "release": "v2",
    "environment": "production",
    "load_run": None,
    "since": "2025-01-06",
    "until": datetime(2025, 1, 7, tzinfo=UTC),
    "last": None,
    "where": "NOT cold_start",
}
STORED_VIEWS = ["spans", "requests", "request_steps", "scores", "phases", "resources", "health"]
COMPUTED_VIEWS = ["budgets", "budget_status", "regressions"]
WINDOW = "TIMESTAMPTZ '2025-01-06 08:00:00Z', TIMESTAMPTZ '2025-01-06 09:45:00Z'"
MACROS = [
    f"{view}_between({WINDOW})"
    for view in ("spans", "requests", "request_steps", "budget_status", "regressions")
] + [f"trace('{CHAT_TRACE}')"]

CALLS = {
    "actions": lambda tg: tg.actions(**FILTERS),
    "actions by default": lambda tg: tg.actions(),
    "actions, last": lambda tg: tg.actions(last=timedelta(minutes=30)),
    "requests": lambda tg: tg.requests(action="chat", **FILTERS).head(3),
    "requests of a load run": lambda tg: tg.requests(load_run="simulated@20").head(3),
    "budget_status": lambda tg: tg.budget_status(action="chat", **FILTERS),
    "budget_status by default": lambda tg: tg.budget_status(),
    "steps": lambda tg: tg.steps(action="chat", **FILTERS),
    "breakdown": lambda tg: tg.breakdown("chat", **FILTERS),
    "breakdown of ttft": lambda tg: tg.breakdown(action="chat", percentiles=[90], metric="ttft"),
    "compare": lambda tg: tg.compare("v1"),
    "compare ttft": lambda tg: tg.compare(
        baseline="v1", candidate="v2", action="chat", metric="ttft", percentile=50, where="true"
    ),
    "regressions": lambda tg: tg.regressions(action="chat", since="all"),
    "pareto": lambda tg: tg.pareto("chat", ["model", "release"]),
    "pareto with options": lambda tg: tg.pareto(
        action="chat",
        by="model",
        prices="prices.toml",
        budget="2s",
        metric="duration",
        percentile=90,
        headroom="10%",
        score="groundedness",
        floor=0.7,
        max_errors="10%",
        prefer="cost",
        **FILTERS,
    ),
    "load_runs": lambda tg: tg.load_runs(),
    "load_runs of a sweep": lambda tg: tg.load_runs(sweep="simulated"),
    "whatif": lambda tg: tg.whatif(
        action="chat",
        levers={"scale": {"decode": 0.5}},
        metric="duration",
        percentile=90,
        **FILTERS,
    ),
    "whatif ranking": lambda tg: tg.whatif("chat", release="v1"),
    "hedging": lambda tg: tg.hedging(
        action="chat",
        step="ann_search",
        after="100ms",
        metric="duration",
        percentile=90,
        prices="prices.toml",
        since="all",
    ),
    "sql with filters": lambda tg: tg.sql(query="FROM budget_status", **FILTERS),
}


@pytest.fixture
def tg(shared_frozen, monkeypatch):
    monkeypatch.chdir(shared_frozen)
    with connect(db="tailgate.duckdb", url=None, token=None, budgets="budgets.toml") as connection:
        yield connection


@pytest.mark.parametrize("name", CALLS)
def test_frames(tg, name):
    frame = CALLS[name](tg)
    assert frame.height
    assert_as_released("connect", name, table(frame))


def test_traits(tg):
    traits = tg.traits(action="chat", since="all")
    assert traits.height
    assert_as_released("connect", "traits", table(traits)["types"])


def test_traffic(tg):
    traffic = tg.traffic(action="chat", **FILTERS)
    assert isinstance(traffic, Traffic)
    assert list(traffic.action_names) == ["chat"]
    assert traffic.count(action="chat") == 239
    assert all(isinstance(note, str) for note in traffic.notes)
    assert traffic.actions().equals(tg.actions(**FILTERS).filter(action="chat"))
    assert traffic.budget_status().equals(tg.budget_status("chat", **FILTERS))
    assert traffic.steps(action="chat").equals(tg.steps("chat", **FILTERS))
    breakdown = traffic.breakdown(action="chat", percentiles=[90], metric="ttft")
    assert breakdown.equals(tg.breakdown("chat", [90], "ttft", **FILTERS))


def test_waterfall(tg):
    waterfall = tg.waterfall(trace_id=CHAT_TRACE, span_id=f"{16:016x}")
    names = "span_id name step start_ms end_ms estimate depth critical critical_ms span"
    bars = [{name: getattr(bar, name) for name in names.split()} for bar in waterfall.bars]
    for bar in bars:
        bar["span"] = bar["span"] and {k: v for k, v in bar["span"].items() if k[0] != "_"}
    result = {name: getattr(waterfall, name) for name in ("request", "scores", "tags")}
    assert_as_released("connect", "waterfall", result | {"bars": bars})


def test_late_scores(tg):
    query = "SELECT name, value FROM scores WHERE trace_id = ? AND name <> 'groundedness'"
    assert dict(tg.sql(query, [CHAT_TRACE]).rows()) == {"judge": 0.25, "thumbs": 1}


def test_defaults_parameters_and_errors(tg, monkeypatch):
    assert isinstance(tg, Connection)
    assert connect().budget_status().equals(tg.budget_status())
    assert tg.sql("SELECT $n + 1", parameters={"n": 1}).item() == 2
    with pytest.raises(TailgateError):
        tg.sql("DELETE FROM requests")
    monkeypatch.setenv("TAILGATE_DB", "absent.duckdb")
    with pytest.raises(TailgateError, match="absent"):
        connect().actions()


@pytest.mark.parametrize("source", STORED_VIEWS + COMPUTED_VIEWS + MACROS)
def test_views_and_macros(tg, source):
    types = tg.sql(f"SELECT typeof(COLUMNS(*)) FROM {source} LIMIT 1").row(0, named=True)
    rows = tg.sql(f"SELECT count(*) FROM {source}").item()
    assert_as_released("sql", source, {"types": types, "rows": rows})


@pytest.mark.parametrize("view", ["spans", "requests", "request_steps", "scores", "phases"])
def test_rows_of_a_trace(tg, view):
    rows = tg.sql(f"FROM {view} WHERE trace_id = '{CHAT_TRACE}' ORDER BY ALL")
    assert_as_released("sql", f"a trace in {view}", table(rows))


def test_views_work_in_plain_duckdb(frozen):
    with duckdb.connect(frozen / "backup.duckdb", read_only=True) as database:
        query = "SELECT action, count(*) FROM requests WHERE service = 'simulated-rag' GROUP BY 1"
        assert dict(database.sql(query).fetchall()) == {"chat": 480, "search": 240}
