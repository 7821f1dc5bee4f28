import sys
from contextlib import closing

import pytest

from tailgate_analysis import Connection, TailgateError
from tailgate_analysis.selection import Source
from tailgate_budgets import Budgets
from tailgate_collector.pipeline.writer import Writer
from tailgate_sql.query import EXAMPLE_QUERIES, Query, may_read_computed_view
from tailgate_sql.query.isolation import IsolatingClient
from tailgate_sql.schema.mentions import is_plain
from tailgate_sql.store import Store
from tests.support.spans import span, traffic

GROWS = "len(" + "replace(" * 9 + "action" + ", 'a', 'aaaaaaaaaaaaaaaa')" * 9 + ")"
NEVER_ENDS = "levenshtein(repeat(action, 200000), repeat('b', 800000))"


@pytest.fixture(scope="module")
def clients(tmp_path_factory):
    with closing(Store.open(tmp_path_factory.mktemp("isolated") / "s.duckdb")) as store:
        own = [{"tier": f"t{n % 2}", "input.value": f"{n}" * 2000} for n in range(30)]
        Writer(store).write(
            traffic([span("chat", 0, 9, span("auth", 0, 2), attributes=each) for each in own])
        )
        with closing(IsolatingClient(store.client, store.path)) as isolating:
            yield store.client, isolating


def test_answers_are_those_of_the_store_itself(clients):
    (trace,) = clients[0].run(Query("SELECT min(trace_id) FROM spans"))[0].to_pylist()
    queries = [
        *(f"FROM {view} ORDER BY ALL" for view in ("spans", "requests", "request_steps")),
        "SELECT * EXCLUDE (disk_used_bytes), disk_used_bytes >= 0 FROM health",
        "SELECT DISTINCT typeof(attributes), attributes->>'tier' FROM requests ORDER BY 2",
        "SELECT sum(length(attributes->>'input.value')) FROM spans WHERE name != 'it''s'",
        "SELECT sum(length(r::VARCHAR)) FROM requests AS r",
        "FROM (FROM spans ORDER BY span_id LIMIT 1) UNION ALL (FROM spans ORDER BY span_id)",
        "SELECT count(*) FROM ((SELECT name FROM spans LIMIT 1) UNION ALL SELECT name FROM spans)",
        f"FROM trace('{trace}') ORDER BY ALL",
        "SELECT comment FROM duckdb_columns() WHERE table_name = 'requests' ORDER BY column_index",
    ]
    for sql in queries:
        inside, outside = (client.run(Query(sql)) for client in clients)
        assert inside.num_rows
        assert outside.equals(inside), sql
    assert clients[1].run(Query(queries[5]))[0][0].as_py() == 10 * 2000 + 20 * 4000
    assert clients[1].run(Query(queries[6]))[0][0].as_py() > 100_000
    for sql in EXAMPLE_QUERIES.values():
        if not may_read_computed_view(sql):
            assert clients[1].run(Query(sql)).num_rows == clients[0].run(Query(sql)).num_rows


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps a process's memory")
def test_what_duckdb_cannot_stop_is_killed_and_the_next_query_runs(clients):
    tg = Connection(Source(clients[1], Budgets))
    with pytest.raises(TailgateError, match="memory limit"):
        tg.sql(f"SELECT {GROWS} FROM requests")
    with pytest.raises(TailgateError, match="memory limit"):
        tg.traffic(where=f"{GROWS} > 0")
    with pytest.raises(TailgateError, match=r"limit of 0\.3 s"):
        clients[1].run(Query(f"SELECT {NEVER_ENDS} FROM requests", seconds=0.3))
    assert tg.traffic(where="action LIKE 'c%'").scope.requests == 30


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("(attributes ->> 'a(b') = 'select' AND NOT (duration_ms >= 1e-3 OR model IN ('x'))", True),
        ("repeat (action, 9) = ''", False),
        ("action.repeat(9) = ''", False),
        ("\"repeat\"(action, 9) = ''", False),
        ("action || action = ''", False),
        ("1 IN (FROM spans, spans)", False),
        ("action = '' -- '\n OR repeat(action, 9) = '' -- '", False),
        ("action = $$'$$ OR repeat(action, 9) = $$'$$", False),
        ("action = e'\\'' OR repeat(action, 9) = e'\\''", False),
    ],
)
def test_only_comparisons_are_plain(condition, expected):
    assert is_plain(condition) is expected
