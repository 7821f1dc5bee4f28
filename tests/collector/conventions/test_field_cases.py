"""Cases that go wrong between collection and the answer."""

import httpx

from tailgate.durations import format_ms
from tailgate_analysis.traces import example_near
from tailgate_collector.attribution import attribute
from tailgate_collector.decode.otlp_json import decode
from tests.support.otlp import as_json, otlp_spans
from tests.support.processes import eventually
from tests.support.spans import MS, span, table, traffic

P95 = '[actions.ask]\np95 = "1s"\n'


def test_sampling_weights_decide_percentiles_and_verdicts(read):
    """A sampler keeps every slow request, and one fast request in sixteen."""

    def sampled(action, state):
        return traffic(
            span(action, 0, 5000) if n % 5 == 0 else span(action, 0, 100, trace_state=state)
            for n in range(1000)
        )

    budgets = P95 + '[actions.plain]\np95 = "1s"\n'
    connection = read(sampled("ask", "ot=th:f"), sampled("plain", None), budgets=budgets)
    assert sorted(connection.actions()["action", "p95_ms", "p99_ms"].rows()) == [
        ("ask", 100, 5000),
        ("plain", 5000, 5000),
    ]
    verdicts = connection.budget_status()["action", "verdict"].rows()
    assert sorted(verdicts) == [("ask", "ok"), ("plain", "breach")]


def test_one_backward_span_in_a_hundred_is_reported_and_distorts_nothing(server):
    spans = otlp_spans([100] * 100)[::2]
    spans[7]["endTimeUnixNano"] = spans[7]["startTimeUnixNano"] - 10**9
    json = {"content-type": "application/json"}
    reply = httpx.post(f"{server.otlp_http_url}/v1/traces", content=as_json(spans), headers=json)
    assert int(reply.json()["partialSuccess"]["rejectedSpans"]) == 1
    query = "SELECT count(*), min(duration_ms), max(duration_ms) FROM requests HAVING count(*) > 0"
    assert eventually(lambda: server.sql(query)) == [(99, 100, 100)]


def test_a_root_that_follows_from_another_trace_is_still_the_root():
    root, step = otlp_spans([100])
    reference = {"key": "opentracing.ref_type", "value": {"stringValue": "follows_from"}}
    root["links"] = [{"traceId": "ab" * 16, "spanId": "cd" * 8, "attributes": [reference]}]
    requests = attribute(decode(as_json([root, step])).spans).requests
    assert requests["action", "duration_ns"].rows() == [("ask", 100 * MS)]


def test_own_time_under_five_overlapping_children_is_not_negative():
    children = [span("child", 2000, 8000) for _ in range(5)]
    steps = attribute(table(span("ask", 0, 10_000, *children))).steps
    assert steps["step", "critical_ns", "wall_ns"].row(0) == ("other", 4000 * MS, 4000 * MS)


def test_the_example_for_p50_is_fast_and_that_for_p99_is_slow(read):
    connection = read(traffic(span("ask", 0, ms) for ms in [100] * 90 + [5000] * 10))
    for percent, duration in ((50, 100), (99, 5000)):
        example = example_near(connection.traffic(), "ask", percent)
        assert connection.waterfall(example["trace_id"]).request["duration_ms"] == duration


def test_an_hour_without_traffic_has_no_data(read):
    connection = read(traffic([span("ask", 0, 100)] * 100, hours_ago=3), budgets=P95)
    quiet = connection.budget_status(since="2h", until="1h")
    assert quiet["verdict", "observed"].rows() == [("no_data", None)]


def test_durations_are_rounded_and_not_cut():
    assert (format_ms(1180), format_ms(1189)) == ("1.18 s", "1.19 s")
