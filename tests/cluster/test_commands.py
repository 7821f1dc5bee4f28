"""Commands with --lake, and moving between a store and a lake."""

import json
import math
import shutil
import time
from contextlib import closing

import pytest

from tailgate_analysis import connect
from tailgate_budgets.model import Retention
from tailgate_cli.files import copying
from tailgate_cluster import writing
from tailgate_cluster.lake import heartbeat
from tailgate_cluster.serving import client_of
from tailgate_collector.pipeline import Writer
from tailgate_sql.files import LakeUrl
from tailgate_sql.query import open_client
from tailgate_sql.read import spans as span_reads
from tailgate_sql.store import Pruner, Store
from tests.cluster.lakes import assert_alike
from tests.support.otlp import as_json, otlp_spans
from tests.support.spans import span, traffic

BUDGETS = '[actions.ask]\np95 = "100ms"\n'


def asks(count, ms=300, **when):
    inner = span("auth", 0, 9, attributes={"input.value": "a prompt " * 200})
    return traffic([span("ask", 0, ms, inner)] * count, **when)


@pytest.mark.slow
def test_commands_give_the_same_answers_as_on_a_store(cli, tmp_path):
    spans = otlp_spans(range(100, 300))
    (tmp_path / "spans.json").write_bytes(as_json(spans))
    (tmp_path / "scores.csv").write_text(f"trace_id,name,value\n{spans[0]['traceId']},good,1\n")
    (tmp_path / "budgets.toml").write_text(BUDGETS)

    def both(*command):
        node, lake = cli(*command), cli(*command, "--lake", "lake")
        assert lake.code == node.code != 2, lake.err
        assert lake.out.replace(str(tmp_path / "lake"), "tailgate.duckdb") == node.out
        return lake

    assert "400 new" in both("import", "spans.json").out
    assert "400 merged" in both("import", "spans.json").out
    assert "1 found" in both("import-scores", "scores.csv").out
    assert both("check", "--since", "all").code == 1
    (tmp_path / "budgets.toml").write_text(BUDGETS + '[[rules]]\nspan = "auth"\nstep = "cache"')
    both("rebuild")
    assert (
        "cache" in both("sql", "SELECT step, count(*) FROM request_steps GROUP BY 1 ORDER BY 1").out
    )
    for command in (["doctor"], ["whatif", "--since", "all"], ["export", "all.parquet"]):
        both(*command)
    assert "Compaction" in cli("maintain", "--lake", "lake").err

    expected = cli("sql", "FROM budget_status", "--lake", "lake").out
    client_of(LakeUrl.parse("lake")).close()
    shutil.rmtree(tmp_path / "cache")
    assert cli("sql", "FROM budget_status", "--lake", "lake").out == expected
    assert connect(lake="lake").sql("FROM scores")["value"].to_list() == [1]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("check --lake nowhere", "there is no lake at"),
        ("rebuild --lake nowhere", "there is no lake at"),
        ("check --lake gs://bucket", "is no lake; give a folder"),
        ("check --lake s3://key:secret@bucket", "takes no keys"),
        ("check --lake lake --db a.duckdb", "only one of"),
        ("check --db s3://bucket/lake", "name a lake with --lake"),
        ("check --db 0.serving", "holds only part of a lake"),
        ("push", "name the lake with --lake"),
        ("serve --role receive", "are for a lake"),
        ("serve --lake lake --role reciever", "is no role"),
        ("serve --role scheduler --host 0.0.0.0", "needs TLS"),
        ("serve --role scheduler --scheduler 192.0.2.1:8786", "needs TLS"),
        ("serve --role worker --host 0.0.0.0", "needs TLS"),
        ("serve --role scheduler --scheduler tls://127.0.0.1:0", "needs certificates"),
        ("serve --role worker --scheduler nonsense", "is no scheduler's address"),
    ],
)
def test_mistakes_are_explained_and_make_nothing(cli, tmp_path, monkeypatch, command, message):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    result = cli(*command.split())
    assert (result.code, message in result.err, "secret@" in result.err) == (2, True, False)
    assert list(tmp_path.iterdir()) == []


def test_the_gate_gives_no_answer_while_acknowledged_spans_wait(cli, lake, tmp_path, monkeypatch):
    monkeypatch.setattr(heartbeat, "EVERY_S", 0.05)
    (tmp_path / "budgets.toml").write_text(BUDGETS)
    lake.store(asks(200, 50))
    lake.put(asks(200))
    result = cli("check", "--lake", "lake")
    assert result.code == 2
    assert "400 acknowledged spans wait" in result.err
    assert cli("maintain", "--lake", "lake").code == 0
    assert cli("check", "--lake", "lake").code == 1


def test_a_command_without_limits_of_its_own_keeps_those_of_the_lake(cli, lake):
    lake.declare('[retention]\nspans = "forever"')
    lake.store(asks(1))
    assert cli("maintain", "--lake", "lake").code == 0
    assert lake.snapshot.state.limits.spans_ms == math.inf


@pytest.fixture
def aged_store(empty_store):
    """Of its three days, the first has only rollups left and the second only requests."""
    with closing(Store.open(empty_store)) as store:
        writer = Writer(store)
        for days, limit in ((3, "facts_ms"), (2, "spans_ms")):
            writer.write(asks(30, hours_ago=24 * days))
            writer.catch_up(1)
            while Pruner(store).remove_some(
                Retention(**{"spans_ms": 1, limit: 1}), time.time() + 1
            ):
                pass
        for hours in (30, 20, 10):
            writer.write(asks(10, hours_ago=hours))
        writer.catch_up(1)
    return empty_store


@pytest.mark.slow
def test_a_store_moves_into_a_lake_and_back_with_all_that_retention_left(cli, aged_store, tmp_path):
    first = cli("push", "--lake", "lake").out
    assert "60 spans" in first and "30 requests whose spans" in first and "30 expired" in first
    assert "Copied 0 spans" in (again := cli("push", "--lake", "lake").out) and "Also" not in again
    assert cli("backup", "--lake", "lake", "back.duckdb").code == 0
    with closing(Store.open(tmp_path / "back.duckdb")) as back:
        Writer(back).catch_up(1)
        for copy in (open_client(LakeUrl.parse("lake"), None), back.client):
            assert_alike(copy, open_client(aged_store, None))

    window = ("--since", "60h", "--until", "15h")
    assert cli("pull", "--lake", "lake", "--db", "part.duckdb", *window).code == 0
    part = connect("part.duckdb")
    assert part.sql("SELECT count(*), (SELECT count(*) FROM spans) FROM requests").row(0) == (
        50,
        40,
    )
    assert part.actions(since="all")["requests"].to_list() == [50]


@pytest.mark.slow
def test_a_push_that_was_cut_short_carries_on(cli, aged_store, monkeypatch):
    monkeypatch.setattr(span_reads, "_SPANS_PER_EXPORTED_CHUNK", 20)
    monkeypatch.setattr(copying, "REMEMBER_EVERY_S", 0)
    write, written = writing.LakeWriter.write, []

    def failing_once(writer, spans):
        written.append(len(spans))
        if len(written) == 3:
            raise KeyboardInterrupt
        return write(writer, spans)

    monkeypatch.setattr(writing.LakeWriter, "write", failing_once)
    assert cli("push", "--lake", "lake").code != 0
    assert cli("push", "--lake", "lake").out.startswith("Carried on, and copied 20 spans")
    assert written == [20] * 4
    counts = cli("sql", "SELECT count(*) AS n FROM spans", "--lake", "lake", "--format", "json")
    assert json.loads(counts.out) == [{"n": 60}]
