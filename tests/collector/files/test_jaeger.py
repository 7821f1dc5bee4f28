import json

import pytest

from tailgate_collector.span_table import Kind, Status
from tests.collector.files.files import jaeger_span, jaeger_trace, read_all, tags


def only_row(span):
    outcome = read_all({"data": [jaeger_trace(span)], "errors": None})
    assert outcome.error is None
    return outcome.spans.row(0, named=True)


def reference(kind, span_id, trace_id="abc"):
    return {"refType": kind, "traceID": trace_id, "spanID": span_id}


def test_tags_and_logs_reach_their_columns():
    special = {
        "span.kind": "server",
        "error": True,
        "otel.status_description": "boom",
        "w3c.tracestate": "ot=th:8",
        "otel.scope.name": "lib",
    }
    big = {"key": "big", "type": "int64", "value": str(2**60)}
    log = {"timestamp": 12, "fields": tags({"event": "retry", "n": 2})}
    row = only_row(jaeger_span("1f", tags=[*tags(special), big], logs=[log], references=None))
    assert {key: value for key, value in row.items() if value} == {
        "trace_lo": 0xABC,
        "span_id": 0x1F,
        "name": "work",
        "kind": Kind.SERVER,
        "start_ns": 10_000,
        "end_ns": 15_000,
        "status": Status.ERROR,
        "attributes": f'{{"big":{2**60}}}',
        "resource": '{"service.name":"rag"}',
        "status_message": "boom",
        "trace_state": "ot=th:8",
        "scope": "lib",
        "events": '[{"name":"retry","time_ns":12000,"attributes":{"n":2}}]',
    }


@pytest.mark.parametrize(
    ("references", "parent", "follows", "linked"),
    [
        ([reference("CHILD_OF", "2")], 2, False, []),
        ([reference("CHILD_OF", "2", "0000000000000abc")], 2, False, []),
        ([reference("FOLLOWS_FROM", "2")], 2, True, []),
        ([reference("FOLLOWS_FROM", "2"), reference("CHILD_OF", "3")], 3, False, [2]),
        ([reference("FOLLOWS_FROM", "2", "def")], 0, False, [2]),
        ([reference("CHILD_OF", "2", "def")], 0, False, [2]),
        ([reference("CHILD_OF", "0")], 0, False, []),
    ],
)
def test_the_parent_is_a_reference_within_the_trace(references, parent, follows, linked):
    row = only_row(jaeger_span("1", references=references))
    assert (row["parent_id"], row["follows"]) == (parent, follows)
    assert [int(link["span_id"], 16) for link in json.loads(row["links"] or "[]")] == linked


def test_a_bare_trace_with_labels_for_ids_and_no_processes():
    child = jaeger_span("span-B", references=[{"refType": "CHILD_OF", "spanID": "span-A"}])
    spans = read_all({"traceID": "t-1", "spans": [jaeger_span("span-A", startTime=0), child]}).spans
    assert spans["parent_id"].to_list() == [0, spans["span_id"][0]]
    assert spans["span_id"][0] == 0x29D70FBEC9CD5638  # stored ids must not change between releases
    assert spans["resource"].to_list() == ["{}", "{}"]


def test_an_inline_process_is_the_resource():
    row = only_row(jaeger_span("1", process={"serviceName": "db", "tags": tags({"zone": "a"})}))
    assert row["resource"] == '{"zone":"a","service.name":"db"}'


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"duration": -1}, "ends before it starts"),
        ({"duration": None}, "has no end time"),
        ({"startTime": None}, "has no start time"),
        ({"startTime": 10**18}, "has a time out of range"),
        ({"spanID": "0"}, "has no valid span id"),
        ({"tags": 3}, "has a field of the wrong type"),
    ],
)
def test_a_bad_span_is_refused_alone(fields, reason):
    outcome = read_all(jaeger_trace(jaeger_span("1", **fields), jaeger_span("2")))
    assert (outcome.ids, outcome.refused, outcome.error) == ([2], {reason: 1}, None)


def test_a_cut_file_keeps_its_whole_traces():
    traces = [jaeger_trace(jaeger_span(f"{n}"), trace_id=f"{n}") for n in (1, 2, 3)]
    outcome = read_all(json.dumps({"data": traces}).encode()[:-20])
    assert outcome.ids == [1, 2]
    assert "cut short at line 1" in outcome.error
