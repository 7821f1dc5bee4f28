"""Scores that come in files."""

import json

import polars as pl
import pytest

from tailgate_collector.files import read_scores
from tests.collector.files.samples import observation
from tests.support.spans import rows, span, table


def test_a_langfuse_trace_brings_its_numeric_scores(cli, tmp_path):
    when = "2025-01-01T00:00:00Z"
    scores = [
        {"name": "fit", "value": 0.8, "timestamp": "2025-01-02T00:00:00Z"},
        {"name": "fit", "value": 0.1, "timestamp": when},
        {"name": "mood", "value": 0, "dataType": "CATEGORICAL", "timestamp": when},
        "only-an-id",
    ]
    step = {"id": "o", "type": "SPAN", "traceId": "t", "startTime": when, "endTime": when}
    trace = {"id": "t", "timestamp": when, "scores": scores, "observations": [step]}
    (tmp_path / "trace.json").write_text(json.dumps(trace))
    assert cli("import", "trace.json").code == 0
    found = cli("sql", "SELECT name, value FROM scores", "--format", "json")
    assert json.loads(found.out) == [{"name": "fit", "value": 0.8}]


@pytest.mark.slow
def test_scores_from_a_file_go_through_a_server_and_survive_export(server, cli, tmp_path):
    from tailgate_server.writing import open_writer

    trace = rows(span("chat", 0, 10))
    with open_writer(tmp_path / "tailgate.duckdb") as writer:
        writer.write(table(trace))
    known, unknown = f"{7:016x}{trace[0]['trace_lo']:016x}", "f" * 32
    for value in (0.9, 0.4, 0.4):
        (tmp_path / "s.csv").write_text(
            f"trace_id,name,value\n{known},fit,{value}\n{unknown},fit,1\n{known},tone,\n"
        )
        summary = json.loads(cli("import-scores", "s.csv", "--format", "json").out)
    assert (summary["scores"], summary["blank"], summary["unmatched"]) == (2, 1, [unknown])
    assert unknown in cli("import-scores", "s.csv").out
    assert "import-scores" in cli("import", "s.csv").err
    cli("export", "all.parquet")
    assert len(pl.read_parquet(tmp_path / "all.parquet").filter(trace_id=known)) == 2
    cli("import", "all.parquet", "--db", "copy.duckdb")
    query = "SELECT name, value FROM scores"
    copied = cli("sql", query, "--db", "copy.duckdb", "--format", "json")
    assert json.loads(copied.out) == [{"name": "fit", "value": 0.4}]


@pytest.mark.parametrize(
    "content",
    [
        b"trace_id,name,value\nab,fit,0.1\n00AB,fit,0.5\n",
        "Scores\r\n\r\nValue;Trace ID;Name\r\n0,5;ab;fit\r\n;;\r\n".encode("utf-16"),
        b"\xef\xbb\xbftrace_id\tname\tvalue\tnote\r0xab\t fit \t50%\tfine\r",
        b'{"trace_id": "ab", "name": "fit", "value": 0.5}\n\n',
        b'{"data": [{"traceId": "00000000-0000-0000-0000-0000000000ab",'
        b' "name": "fit", "value": "0.5"}]}',
    ],
)
def test_a_file_is_read_as_people_save_it(content):
    assert read_scores(content, "s").scores == {(0xAB, "fit"): 0.5}


@pytest.mark.parametrize(
    ("row", "advice"),
    [
        ("1.2E+31,fit,1", "line 3: '1.2E+31' is not a trace id"),
        ("ab,fit,good", "line 3: 'good' is not a score"),
        ("ab,fit,0,5", "line 3 has more cells"),
        ('ab,fit,"1,234"', "write 1.234 or 1234"),
        ("ab,,1", "the name must be"),
    ],
)
def test_a_mistake_names_its_line_and_stores_nothing(cli, tmp_path, row, advice):
    (tmp_path / "s.csv").write_text(f"trace_id,name,value\nab,fit,1\n{row}\n")
    result = cli("import-scores", "s.csv")
    assert (result.code, advice in result.err) == (2, True)
    assert not (tmp_path / "tailgate.duckdb").exists()


@pytest.mark.parametrize(
    "content",
    [
        "id,traceId,sessionId,name,dataType,value\n"
        "1,run-7,,fit,NUMERIC,0.5\n2,run-7,,mood,CATEGORICAL,glad\n3,,s,fit,NUMERIC,1\n",
        {
            "data": [
                {"name": "fit", "dataType": kind, "value": value, "subject": subject}
                for kind, value, subject in [
                    ("NUMERIC", 0.5, {"kind": "observation", "id": "o", "traceId": "run-7"}),
                    ("CATEGORICAL", "glad", {"kind": "trace", "id": "run-7"}),
                    ("NUMERIC", 1, {"kind": "session", "id": "s"}),
                ]
            ]
        },
        {
            "observations": [],
            "scores": [
                {"name": "fit", "dataType": "NUMERIC", "value": 0.5, "traceId": "run-7"},
                {"name": "note", "dataType": "TEXT", "traceId": "run-7"},
                {"name": "fit", "dataType": "NUMERIC", "value": 1, "traceId": None},
            ],
        },
    ],
)
def test_langfuse_scores_that_no_request_can_take_are_counted(imports, cli, tmp_path, content):
    imports([observation("1", traceId="run-7")])
    (tmp_path / "s").write_text(content if isinstance(content, str) else json.dumps(content))
    said = cli("import-scores", "s").out
    assert "being a category or text: 1" in said
    assert "a session or a dataset run: 1" in said
    assert imports.sql("SELECT name, value FROM scores") == [("fit", 0.5)]
