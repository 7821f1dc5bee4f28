import io

import polars as pl
import pytest

from tests.collector.files.files import read_all

SPANS = """\
TraceID,SpanID,ParentID,PodName,OperationName,StartTimeUnixNano,EndTimeUnixNano,Duration,tier
a1,1,root,web-6f6cfc45b-d9pnv,answer,1767225600000000000,1767225601000000000,1000000,free
a1,2,1,db-6f6cfc45b-abcde,search,1767225600000000000,1767225600250000000,250000,
"""


def read(text):
    return read_all(text.encode())


def test_spans(imports):
    assert imports(SPANS)["problems"] == []
    columns = "action, service, duration_ms, attributes ->> 'tier'"
    assert imports.requests(columns) == [("answer", "web", 1000, "free")]
    assert imports.steps() == {"search": 250, "other": 750}


def test_requests_with_their_model_calls(imports):
    imports(
        "Request ID;Name;Started at;Latency (s);TTFT (ms);Model;Completion tokens;Status\n"
        "0;chat;2026-01-01 00:00:00;1,5;300;small;5;200\n"
        "1;chat;2026-01-01 00:00:01;0,01;;small;;429\n"
        "2;chat;2026-01-01 00:00:02;;;;;\n"
    )
    assert imports.requests("status, duration_ms, ttft_ms, model, output_tokens") == [
        ("ok", 1500, 300, "small", 5),
        ("error", 10, None, None, None),
        ("unfinished", 0, None, None, None),
    ]


@pytest.mark.parametrize(
    ("headings", "cells"),
    [
        ("start,end", "2026-01-01T00:00:00Z,2026-01-01T01:00:01.25+01:00"),
        ("start_time,duration_ms", "2026/01/01 00:00:00 UTC,1250"),
        ("timestamp,Duration [µs]", "1767225600,1.25e6"),
        ("startTime,elapsed", "1767225600000,1.25 s"),
        ("end_us,durationMillis", '1767225601250000,"1,250.0"'),
        ("start,duration_ms", '1 767 225 600,"1.250,0"'),
        ("begin,duration", "1767225600.0,0 days 00:00:01.250000"),
        ("start,end,duration_ms", "2026-01-01 00:00:00,2026-01-01 00:00:01,1250"),
        ("start,end,duration", "1767225600,1767225601.25,7"),
    ],
)
def test_spellings_of_times(headings, cells):
    spans = read(f"Exported today\n\nid,name,{headings}\nr1,chat,{cells}\n").spans
    assert spans.select("start_ns", "end_ns").rows() == [(1767225600 * 10**9, 176722560125 * 10**7)]


@pytest.mark.parametrize(
    ("heading", "good", "bad"),
    [
        ("status", "OK", "Failed"),
        ("status_code", "STATUS_CODE_UNSET", "StatusCode.ERROR"),
        ("http.status_code", "200.0", "503"),
        ("outcome", "success", "timeout"),
        ("error", "", "connection reset"),
        ("is_error", "FALSE", "1"),
        ("success", "true", "0"),
        ("otel_status_code", "1", "2"),
    ],
)
def test_spellings_of_failure(imports, heading, good, bad):
    imports(f"id,start_s,duration_s,{heading}\na,0,1,{good}\nb,1,1,{bad}\n")
    assert imports.requests("status") == [("ok",), ("error",)]


@pytest.mark.parametrize(
    ("table", "advice"),
    [
        ("id,start,duration\na,1767225600,12", "rename the column duration_s, duration_ms"),
        ("trace_id,start,Durations\na,1767225600,12", "two of the columns"),
        ("id,start,end\na,10,12", "line 2: '10' in 'start' has no unit; rename the column start_s"),
        ("id,start,latency_ms,elapsed_ms\na,1,2,3", "'latency_ms' and 'elapsed_ms' could both"),
        ("id,start,duration_ms\na,01/02/2026 10:00:00,1", "write it like 2026-01-31"),
        ("id,start,duration_ms\na,1.76723E+12,1", "has lost digits"),
        ("id,start_s,duration_ms\n1.2E+15,1,1", "an id that has lost digits"),
        ('id,start_s,duration_ms\na,1,"1,250"', "write 1,2500 or 1250"),
        ("id;start_s;duration_ms\na;1;1.250\nb;2;0,5", "write 1.2500 or 1250"),
        ("id,start_s,duration_ms\na,1,1,5", "more cells than the header"),
        ("id,start_s,duration_ms,status\na,1,1,1", "could be a success or a failure"),
        ("trace_id,name,start_s,end_s\na,x,1,2\na,y,1,3", "add the columns span_id and parent_id"),
        ("id,parent,start_s,end_s\na,,1,2", "name it trace_id"),
        ("name,start_s,end_s\na,1,2", "name it trace_id"),
        ("trace_id,name,duration_ms\na,x,2", "two of the columns start, end and duration_ms"),
    ],
)
def test_what_is_ambiguous_is_not_guessed(table, advice):
    outcome = read(table)
    assert outcome.spans.is_empty()
    assert advice in outcome.error


def test_a_decimal_comma_settles_later_ones():
    spans = read("id;start_s;duration_s\na;1;0,125\nb;2;1,250").spans
    assert (spans["end_ns"] - spans["start_ns"]).to_list() == [125_000_000, 1_250_000_000]


def test_a_table_saved_again_has_the_same_requests():
    first = read("request_id,start,duration_ms,tokens_out\na,2026-01-01 00:00:00,1250,1200")
    again = read("tokens_out;duration_s;start;request_id\n1.200;1,25;1767225600;a\n;3;;Total")
    assert again.spans.equals(first.spans)
    assert again.refused == {"has no start time": 1}


def test_a_folders_other_tables_are_skipped(imports, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/spans.csv").write_text(SPANS)
    (tmp_path / "in/shifts.csv").write_text("name,start,end\nearly,6,14\n")
    summary = imports(tmp_path / "in")
    assert (summary["new"], len(summary["skipped"]), summary["problems"]) == (2, 1, [])


def test_a_plain_table_may_be_parquet():
    file = io.BytesIO()
    pl.read_csv(SPANS.encode()).write_parquet(file)
    assert read_all(file.getvalue()).spans.equals(read(SPANS).spans)
