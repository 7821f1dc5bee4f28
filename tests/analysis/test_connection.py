"""`connect()` gives the same on the file and through a server."""

from contextlib import closing
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import pytest

from tailgate_analysis import Connection, computed_views, connect
from tailgate_analysis.selection import Source
from tailgate_budgets import Budgets, BudgetsFile
from tailgate_sql.store import Store
from tests.support.spans import span, traffic

VALUES = [
    datetime(2026, 1, 31, 14, 5, 6, 7, tzinfo=UTC),
    datetime(2026, 1, 31, 14, 5, tzinfo=timezone(timedelta(hours=2))),
    datetime(2026, 1, 31, 14, 5),
    date(2026, 1, 31),
    time(14, 5),
    timedelta(minutes=90),
    Decimal("1.25"),
    b"\xff\0",
    float("inf"),
    2**63 + 1,
    [date(2026, 1, 31)],
    {"day": date(2026, 1, 31)},
    "2026-01-31",
    None,
]


@pytest.mark.slow
def test_parameters_keep_their_types_through_a_server(server, tmp_path):
    remote = connect(url=server.url)
    with closing(Store.open(tmp_path / "other.duckdb")) as store:
        local = Connection(Source(store.client, Budgets))
        for value in VALUES:
            for sql, given in (("SELECT ? AS v", [value]), ("SELECT $v AS v", {"v": value})):
                there, here = remote.sql(sql, given), local.sql(sql, given)
                assert (there.schema, there.rows()) == (here.schema, here.rows())


@pytest.mark.parametrize(
    ("sql", "searches"),
    [
        ("SELECT 1 AS regressions", 0),
        ("SELECT regressions FROM (SELECT 1 AS regressions) AS budget_status", 0),
        ("WITH Regressions AS (SELECT 1) FROM regressions", 0),
        ("SELECT 'FROM regressions' -- FROM regressions", 0),
        ('FROM "Regressions" AS a, regressions AS b', 1),
        ("WITH regressions AS (FROM regressions) FROM regressions", 1),
        ("SELECT (SELECT count(*) FROM regressions)", 1),
        ("EXPLAIN FROM regressions", 1),
        ("SUMMARIZE regressions", 1),
        ("FROM regressions_between(now() - INTERVAL 1 DAY, now())", 1),
    ],
)
def test_only_a_query_that_reads_regressions_searches_for_them(read, monkeypatch, sql, searches):
    calls, fill = [], computed_views._VIEWS["regressions"]
    monkeypatch.setitem(computed_views._VIEWS, "regressions", lambda t: calls.append(t) or fill(t))
    read(traffic([span("chat", 0, 10)])).sql(sql)
    assert len(calls) == searches


def test_hedging_uses_the_prices_beside_the_budgets_file(read, store, tmp_path):
    usage = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "smol"}
    usage |= {"gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 0}
    times = (1000 if n % 10 == 0 else 100 for n in range(300))
    read(traffic(span("ask", 0, ms, span("call", 0, ms, attributes=usage)) for ms in times))
    (tmp_path / "budgets.toml").write_text('actions.ask.p95 = "400ms"')
    (tmp_path / "prices.toml").write_text("models.smol = { input = 5, output = 5 }")
    connection = Connection(Source(store.client, BudgetsFile(tmp_path / "budgets.toml").current))
    at_once = connection.hedging("ask", "llm").row(0, named=True)
    assert at_once["extra_cost"] == pytest.approx(1000 * 100 * 5e-6)
