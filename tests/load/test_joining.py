"""How a server's spans join a run, and stay out of real traffic."""

import json
import threading
from itertools import permutations

import pytest
import uvicorn
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route

import tailgate
from tailgate_analysis import connect
from tailgate_collector.attribution import attribute
from tailgate_load.targets.exchange import Exchange
from tests.support.processes import eventually
from tests.support.spans import rows, span, table

SERVER, CLIENT = 2, 3


def trace(state="tailgate-load=r", action=True):
    said = {"tailgate.action": "chat", "tailgate.budget": "p95=900"} if action else {}
    steps = span("queue", 15, 45, trace_state=state), span("lookup", 45, 85, trace_state=state)
    resource = json.dumps({"service.name": "rag", "service.version": "v7"})
    server = span(
        "chat", 10, 90, *steps, attributes=said, kind=SERVER, trace_state=state, resource=resource
    )
    sent = {"tailgate.action": "chat", "tailgate.load.run": "r"}
    return rows(span("chat", 0, 100, server, attributes=sent, kind=CLIENT), at_ms=1e12)


@pytest.mark.parametrize("action", [True, False])
def test_the_difference_is_network_and_the_request_counts_once(read, action):
    store = read(table(trace(action=action)), budgets="[actions.other]\np95 = '1s'")
    assert store.requests(load_run="r").select("duration_ms", "release").rows() == [(100, "v7")]
    steps = store.steps("chat", load_run="r").select("step", "mean_critical_ms")
    assert dict(steps.rows()) == {"network": 20, "other": 10, "queue": 30, "lookup": 40}
    assert store.requests(since="all").is_empty()
    in_force = store.budget_status(load_run="latest").select("action", "target").rows()
    assert in_force == [("chat", 900)] * action


def test_no_part_of_a_trace_is_ever_real_traffic():
    for size in (1, 2):
        for part in permutations(trace("ot=th:0, tailgate-load=r")[:3], size):
            assert set(attribute(table(list(part))).requests["load_run"]) <= {"r", "r/server"}
    assert set(attribute(table(trace(state=None))).requests["load_run"]) == {"r", "r/server"}
    assert attribute(table(trace("x-tailgate-load=r")[1:])).requests["load_run"].to_list() == [None]


def test_stock_opentelemetry_hands_the_run_on():
    headers = Exchange(0, 1, 2, "a-b@0.5/warm-up", 0).trace_headers()
    caller = TraceContextTextMapPropagator().extract(headers)
    served = TracerProvider().get_tracer("t").start_span("chat", caller).get_span_context()
    assert served.trace_state.to_header() == "tailgate-load=a-b@0.5/warm-up"


def test_a_run_through_a_server_has_the_steps_of_a_real_service(server, load, tmp_path):
    @tailgate.action("chat", p95="30s")
    async def chat(request):
        with tailgate.step("auth"):
            return PlainTextResponse("hi")

    app = tailgate.ASGIMiddleware(Starlette(routes=[Route("/chat", chat)]))
    web = uvicorn.Server(uvicorn.Config(app, port=0, log_level="error", log_config=None))
    thread = threading.Thread(target=web.run)
    tailgate.init("rag", endpoint=server.otlp_http_url, other_spans=False, enabled=True)
    thread.start()
    try:
        eventually(lambda: web.started)
        url = f"http://127.0.0.1:{web.servers[0].sockets[0].getsockname()[1]}/chat"
        options = ("--action", "chat", "--rate", 100, "--requests", 10, "--warm-up", 0.05)
        assert load(url, *options, "--name", "r").code == 0
        assert tailgate.flush(30)
    finally:
        web.should_exit = True
        thread.join()
        tailgate.init(enabled=False)
    counts = {"r": 10, "r/server": 10, "r/warm-up": 6, "r/warm-up/server": 6}
    eventually(
        lambda: dict(server.sql("SELECT load_run, count(*) FROM requests GROUP BY 1")) == counts
    )
    store = connect(tmp_path / "tailgate.duckdb")
    assert set(store.steps("chat", load_run="r")["step"]) == {"network", "other", "auth"}
    assert store.budget_status(load_run="r")["target"].to_list() == [30_000]
