import json

import pytest

from tailgate_collector.attribution import attribute
from tailgate_collector.pipeline.merge import one_of_each
from tailgate_collector.span_table import Status
from tests.support.spans import MS, rows, span, table

HTTP = "http.response.status_code"


def outcome(attributes=None, **columns):
    facts = attribute(table(span("ask", 0, 10, attributes=attributes, **columns)))
    request = facts.requests.row(0, named=True)
    assert facts.spans["failed"].item() == (request["status"] == "error")
    return "rejected" if request["rejected"] else request["status"]


def raised(*types):
    events = [
        {"name": "exception", "time_ns": 1, "attributes": {"exception.type": t}} for t in types
    ]
    return {"status": Status.ERROR.value, "events": json.dumps(events)}


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({HTTP: 200}, "ok"),
        ({HTTP: 304}, "ok"),
        ({HTTP: 500}, "error"),
        ({"http.status_code": "503"}, "error"),
        ({"http.status_code": 502.0}, "error"),
        ({HTTP: 429}, "error"),
        ({HTTP: 408}, "error"),
        ({HTTP: 499}, "cancelled"),
        ({"http.status_code": "0", "response_flags": "DC", "error": "true"}, "cancelled"),
        ({"http.status_code": "0", "response_flags": "UF", "error": "true"}, "error"),
        ({HTTP: 401}, "rejected"),
        ({"http.status_code": "404"}, "rejected"),
        ({HTTP: "teapot"}, "ok"),
        ({"rpc.grpc.status_code": 0}, "ok"),
        ({"rpc.grpc.status_code": 14, HTTP: 200}, "error"),
        ({"rpc.grpc.status_code": 8}, "error"),
        ({"rpc.response.status_code": "DEADLINE_EXCEEDED"}, "error"),
        ({"rpc.grpc.status_code": 1}, "cancelled"),
        ({"rpc.grpc.status_code": 5}, "rejected"),
        ({"error.type": "TimeoutError"}, "error"),
        ({"error.type": ""}, "ok"),
        ({"error": True}, "error"),
        ({"error": "true"}, "error"),
        ({"error": False}, "ok"),
        ({"tailgate.unfinished": True}, "unfinished"),
    ],
)
def test_with_its_status_unset_a_span_s_attributes_say_how_it_ended(attributes, expected):
    assert outcome(attributes) == expected


def test_a_status_that_was_set_stands_but_a_refusal_is_never_a_success():
    assert outcome({"error.type": "x"}, status=Status.OK.value) == "ok"
    assert outcome({HTTP: 429}, status=Status.OK.value) == "rejected"
    assert outcome({HTTP: 404}, status=Status.ERROR.value) == "error"


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        (raised("GraphInterrupt"), "ok"),
        (raised("langgraph.errors.GraphInterrupt"), "ok"),
        (raised("celery.exceptions.Retry"), "ok"),
        (raised("urllib3.util.Retry"), "error"),
        (raised("MaxRetriesExceededError"), "error"),
        (raised("GraphInterrupt", "ValueError"), "error"),
        ({"status": 2, "status_message": "GraphInterrupt((Interrupt(value='ok?'),))"}, "ok"),
        ({"status": 2, "status_message": "Retry: Retry in 3s"}, "ok"),
        ({"status": 2, "status_message": "Retry limit reached"}, "error"),
        ({"status": 2}, "error"),
    ],
)
def test_an_exception_for_control_flow_is_no_error(columns, expected):
    assert outcome(**columns) == expected


def first_token(attributes, *children):
    requests = attribute(table(span("ask", 0, 900, *children, attributes=attributes))).requests
    return requests["ttft_ns"].item() / MS, requests["ttft_is_first_byte"].item()


def test_a_first_byte_is_marked_unless_a_model_call_tells_when_there_was_text():
    opaque = {"tailgate.first_output_ms": 2, "tailgate.first_output_is_byte": True}
    timed = {"gen_ai.operation.name": "chat", "gen_ai.response.time_to_first_chunk": 0.3}
    assert first_token(opaque) == (2, True)
    assert first_token(opaque, span("chat", 10, 800, attributes=timed)) == (310, False)
    assert first_token(opaque | {"tailgate.first_token_ms": 40}) == (40, False)


def test_a_finished_span_replaces_an_unfinished_copy_that_ends_later():
    (real,) = rows(span("ask", 0, 300))
    copy = real | {"end_ns": 1600 * MS, "attributes": '{"tailgate.unfinished": true}'}
    for arrivals in ([real, copy], [copy, real]):
        assert one_of_each(table(arrivals))["end_ns"].to_list() == [300 * MS]
