import gzip
import json

import polars as pl
import pytest

from tailgate import attributes
from tailgate_analysis import connect
from tailgate_server.writing import open_writer
from tests.support.spans import span, table


def contents(store):
    views = ("spans", "requests", "request_steps", "resources", "budgets")
    return {view: connect(store).sql(f"FROM {view} ORDER BY ALL").rows() for view in views}


def test_import_reads_an_export_back_whole(cli, fill, tmp_path, monkeypatch):
    monkeypatch.setattr("tailgate_sql.read.spans._SPANS_PER_EXPORTED_CHUNK", 10)
    fill(100, 20, release="v1")
    fill(100, 20, environment="staging")
    odd = span(
        "ask é",
        0.000001,
        9,
        span("later", 5, 20, follows=True, kind=5, scope="queue", dropped_events=2),
        attributes={attributes.ACTION: "ask", attributes.BUDGET: "p95=20"},
        status=2,
        status_message="broke",
        release_label="labelled",
        trace_hi=2**64 - 1,
        events='[{"name":"e","time_ns":1,"attributes":{}}]',
    )
    with open_writer(tmp_path / "tailgate.duckdb") as writer:
        writer.write(table(odd, span("orphan", 0, 1, parent_id=99)))
    assert "83 spans" in cli("export", "all.parquet").out
    (tmp_path / "all.gz").write_bytes(gzip.compress((tmp_path / "all.parquet").read_bytes()))
    assert cli("import", "all.gz", "--db", "copy.duckdb").code == 0
    original = contents(tmp_path / "tailgate.duckdb")
    assert all(original.values())
    assert contents(tmp_path / "copy.duckdb") == original
    assert pl.read_parquet(tmp_path / "all.parquet")["trace_id"].max().startswith("f" * 16)


def test_a_selection_gives_whole_traces_through_a_server(cli, fill, tmp_path, request):
    fill(100, 20, release="v1", hours_ago=100)
    fill(100, 30, release="v2")
    server = request.getfixturevalue("server")
    assert cli("export", "--url", server.url, "--where", "release = 'v1'", "a.parquet").code == 0
    names = pl.read_parquet(tmp_path / "a.parquet")["name"]
    assert sorted(names.value_counts().rows()) == [("ann_search", 20), ("chat", 20)]


@pytest.mark.parametrize(
    ("column", "value"),
    [("trace_id", "xyz"), ("span_id", None), ("attributes", "[1"), ("end_ns", -1)],
)
def test_a_bad_row_is_refused_alone(cli, fill, tmp_path, column, value):
    fill(100, 5)
    cli("export", "a.parquet")
    rows = pl.read_parquet(tmp_path / "a.parquet")
    rows[0, column] = value
    rows.write_parquet(tmp_path / "a.parquet")
    summary = json.loads(cli("import", "a.parquet", "--db", "b.duckdb", "--format", "json").out)
    assert (summary["new"], summary["refused"]) == (9, 1)


def test_foreign_and_cut_parquet_get_one_line(cli, tmp_path):
    pl.DataFrame({"a": [1]}).write_parquet(tmp_path / "foreign")
    (tmp_path / "cut").write_bytes((tmp_path / "foreign").read_bytes()[:-20])
    for name, says in (("foreign", "no trace_id"), ("cut", "cut short")):
        result = cli("import", name)
        assert (result.code, result.err.count("\n"), says in result.err) == (2, 1, True)
