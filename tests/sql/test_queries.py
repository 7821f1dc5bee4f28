import pytest
from hypothesis import given
from hypothesis import strategies as st

from tailgate_analysis import TailgateError
from tailgate_sql.query import Query
from tailgate_sql.text import literal
from tests.support.spans import span, table, traffic


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM _spans",
        "SELECT 1; DROP TABLE _spans",
        "WITH gone AS (DELETE FROM _spans RETURNING 1) FROM gone",
        "EXPLAIN ANALYZE DELETE FROM _spans",
        "SET memory_limit = '1MB'",
        "CREATE TEMP TABLE t AS SELECT 1",
        "COPY spans TO '{folder}/out.csv'",
        "FROM '{folder}/secret.csv'",
        "FROM read_text('{folder}/secret.csv')",
        "FROM query('FROM checkpoint()')",
        "SELECT (FROM enable_logging())",
        "ATTACH '{folder}/other.duckdb'",
    ],
)
def test_a_query_can_only_read_the_store(read, tmp_path, sql):
    (tmp_path / "secret.csv").write_text("key\nhunter2\n")
    connection, before = read(table(span("r", 0, 1))), set(tmp_path.iterdir())
    with pytest.raises(TailgateError):
        connection.sql(sql.format(folder=tmp_path))
    assert len(connection.sql("FROM spans")) == 1
    assert set(tmp_path.iterdir()) == before


def test_a_query_stops_at_its_time_and_row_limits(store):
    assert len(store.client.run(Query("FROM range(1000000000000)", max_rows=5))) == 5
    with pytest.raises(TailgateError, match=r"past its limit of 0\.2 s"):
        store.client.run(Query("SELECT sum(hash(range)) FROM range(1000000000000)", seconds=0.2))


def test_any_text_stays_text(store):
    @given(st.text() | st.sampled_from(["'; DROP TABLE x --", "a\0b", "\\'", "$1 ?"]))
    def round_trips(text):
        assert store.client.run(Query(f"SELECT {literal(text)} AS t"))["t"].to_pylist() == [text]

    round_trips()


def test_ids_are_hex_and_a_trace_can_be_looked_up(read):
    connection = read(table(span("r", 0, 1, trace_lo=2**64 - 1, span_id=171), span("s", 0, 1)))
    found = connection.sql(
        "SELECT trace_id, span_id, parent_span_id FROM trace('7FFFFFFFFFFFFFFFF')"
    )
    assert found.rows() == [("0000000000000007ffffffffffffffff", "00000000000000ab", None)]


def test_budget_views_and_their_macro_are_filled_for_the_query(read):
    old, new = (traffic([span("r", 0, ms)] * 100, hours_ago=h) for ms, h in ((50, 5), (5, 0.5)))
    connection = read(old, new, budgets='[actions.r]\np95 = "10ms"')
    verdicts = connection.sql("""
        SELECT 'é', whole.verdict, recent.verdict, recent.requests, budgets.target
        FROM budget_status AS whole, budgets,
            BUDGET_STATUS_BETWEEN(now() - INTERVAL (1) HOUR, now()) AS recent
    """)
    assert verdicts.rows() == [("é", "breach", "ok", 100, 10)]


def test_every_public_view_and_column_has_a_comment(read):
    connection = read()
    for listing, name in (("duckdb_views", "view_name"), ("duckdb_columns", "table_name")):
        public = f"FROM {listing}() WHERE NOT internal AND {name}[1] != '_'"
        assert connection.sql(f"{public} AND coalesce(comment, '') = ''").is_empty()
        assert len(connection.sql(public)) >= 7
