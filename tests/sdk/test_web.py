import re

import fastapi
import httpx
import pytest
from fastapi.testclient import TestClient
from opentelemetry.instrumentation.asgi import OpenTelemetryMiddleware
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import tailgate
from tailgate import ASGIMiddleware, WSGIMiddleware
from tailgate import attributes as names
from tests.sdk import web_apps as apps
from tests.sdk.sink import eventually

OPTIONS = {"server_timing": True, "exclude": ["/heal*"]}
TRACE, CALLER = "ab" * 16, "cd" * 8
TRACEPARENT = {"traceparent": f"00-{TRACE}-{CALLER}-01"}


def added():
    app = apps.fastapi_app()
    app.middleware("http")(lambda request, call_next: call_next(request))
    app.add_middleware(ASGIMiddleware, **OPTIONS)
    return app


SERVERS = {
    "fastapi added": lambda: apps.serve_asgi(added()),
    "fastapi wrapped": lambda: apps.serve_asgi(ASGIMiddleware(apps.fastapi_app(), **OPTIONS)),
    "django asgi": lambda: apps.serve_asgi(ASGIMiddleware(apps.django_app(True), **OPTIONS)),
    "django wsgi": lambda: apps.serve_wsgi(WSGIMiddleware(apps.django_app(False), **OPTIONS)),
    "flask": lambda: apps.serve_wsgi(WSGIMiddleware(apps.flask_app(), **OPTIONS)),
}


@pytest.fixture(scope="module", params=SERVERS)
def client(request):
    with (
        SERVERS[request.param]() as url,
        httpx.Client(base_url=url, trust_env=False, timeout=30) as connected,
    ):
        yield connected


def requests(spans, count=1):
    """The client can have its answer a moment before the span ends."""

    def found():
        return [span for span in spans if names.ACTION in span.attributes]

    eventually(lambda: len(found()) >= count)
    assert len(found()) == count
    return found()


def test_actions_are_named_from_templates_and_never_from_paths(client, spans):
    for path in ("/health", "/items/7", "/tenants/tenants/v1/users/u9", "/wp-admin/x.php"):
        client.get(path)
    client.get("/tenants/acme/nothing")
    found = requests(spans, 4)
    assert sorted(span.name for span in found) == [
        "GET (unmatched)",
        "GET (unmatched)",
        "GET /items/{id}",
        "GET /tenants/{tenant}/v1/users/{id}",
    ]
    assert {span.status for span in found} == {"ok"}
    assert len({span.trace_id for span in found}) == 4
    assert not any(names.STREAMING in span.attributes for span in found)
    assert not any(names.FIRST_OUTPUT_MS in span.attributes for span in found)


def test_a_stream_of_five_chunks_is_one_request_with_its_step_inside(client, spans):
    assert client.get("/stream/5").text.endswith("data: 4\n\n")
    [request] = requests(spans)
    assert (request.name, request.status) == ("GET /stream/{count}", "ok")
    assert spans.parent("midway") == request
    assert 100 <= request.attributes[names.FIRST_OUTPUT_MS] <= request.duration_ms - 350
    assert request.duration_ms >= 500


def test_work_after_the_response_does_not_lengthen_it(client, spans):
    apps.release.clear()
    try:
        with client.stream("GET", "/later", headers={"connection": "close"}):
            assert requests(spans)[0].status == "ok"  # while the background work still waits
    finally:
        apps.release.set()


@pytest.mark.parametrize("path", ["/boom", "/busy"])
def test_exceptions_and_5xx_are_errors(client, spans, path):
    code = client.get(path, headers={"connection": "close"}).status_code
    [request] = requests(spans)
    assert (request.name, request.status) == (f"GET {path}", "error")
    assert request.attributes[names.ERROR_TYPE] in ("KeyError", str(code))


def test_a_client_that_leaves_cancels_its_request(client, spans):
    with client.stream("GET", "/stream/200") as response:
        next(response.iter_bytes())
    assert requests(spans)[0].status == "cancelled"


def test_traceparent_is_continued_and_a_broken_one_is_not(client, spans):
    client.get("/items/1", headers=TRACEPARENT)
    requests(spans)
    client.get("/items/1", headers={"traceparent": "00-nonsense"})
    first, second = requests(spans, 2)
    assert (first.trace_id, first.parent_span_id) == (TRACE, CALLER)
    assert second.trace_id != TRACE and second.parent_span_id is None


def test_server_timing_keeps_names_as_text(client, spans):
    headers = client.get("/items/1").headers
    requests(spans)
    assert re.fullmatch(
        r"auth__X-Evil[\w-]+;dur=[\d.]+, total;dur=[\d.]+", headers["server-timing"]
    )
    assert "x-evil" not in headers


def test_an_action_inside_renames_the_request_and_brings_its_budget(client, spans):
    client.get("/named")
    [request] = requests(spans)
    assert request.name == request.attributes[names.ACTION] == "chat"
    assert request.attributes[names.BUDGET] == "p95=3600000"
    assert request.attributes[names.HTTP_ROUTE] == "/named"
    assert 3500 < request.attributes["left"] < 3600
    assert spans.parent("inside") == request


def test_websockets_and_lifespan_pass_through(spans):
    app = fastapi.FastAPI()

    @app.websocket("/socket")
    async def greet(socket: fastapi.WebSocket):
        await socket.accept()
        await socket.send_text("hello")

    with TestClient(ASGIMiddleware(app)) as client, client.websocket_connect("/socket") as socket:
        assert socket.receive_text() == "hello"
    assert spans == []


def test_two_middlewares_and_an_odd_method_make_one_plain_request(spans):
    response = TestClient(ASGIMiddleware(added())).request("SCAN123", "/nothing")
    assert spans.names() == ["HTTP (unmatched)"]
    assert "server-timing" not in response.headers


def test_a_routes_budget_in_the_file_reaches_remaining(spans, tmp_path):
    (tmp_path / "b.toml").write_text('[actions."GET /left/{id}"]\np95 = "100s"')
    tailgate.init(enabled=False, budgets=tmp_path / "b.toml")
    app = fastapi.FastAPI()
    app.get("/left/{id}")(lambda id: tailgate.remaining())
    assert 50 < TestClient(ASGIMiddleware(app)).get("/left/1").json() < 100


@pytest.mark.parametrize("ours_outside", [True, False])
def test_it_nests_with_opentelemetrys_middleware(spans, ours_outside):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))

    def theirs(app):
        return OpenTelemetryMiddleware(app, tracer_provider=provider)

    app = apps.fastapi_app()
    app = ASGIMiddleware(theirs(app)) if ours_outside else theirs(ASGIMiddleware(app))
    TestClient(app).get("/named", headers=TRACEPARENT)
    [request] = requests(spans)
    other = next(span for span in exporter.get_finished_spans() if span.name == "GET /named")
    assert (request.name, request.trace_id) == ("chat", TRACE)
    if ours_outside:
        assert f"{other.parent.span_id:016x}" == request.span_id
    else:
        assert request.parent_span_id == f"{other.context.span_id:016x}"


def test_wrapping_survives_fastapis_own_telemetry(spans):
    app = apps.fastapi_app(telemetry={"tracer_provider": TracerProvider()})
    TestClient(ASGIMiddleware(app)).get("/named")
    [request] = requests(spans)
    assert (request.name, request.attributes[names.HTTP_ROUTE]) == ("chat", "/named")
    assert spans.one("inside").trace_id == request.trace_id


def test_fastapi_does_not_take_the_sdk_for_a_tracer_provider(program, sink):
    program("""
        import fastapi, fastapi.testclient
        from tailgate import ASGIMiddleware
        tailgate.init()
        app = fastapi.FastAPI()
        app.get("/a")(tailgate.step("work")(lambda: None))
        outer = fastapi.applications.Starlette()
        outer.mount("/v1", app)
        fastapi.testclient.TestClient(ASGIMiddleware(outer)).get("/v1/a")
    """)
    assert sink.names() == ["GET /v1/a", "work"]
    assert sink.one("work").proto.parent_span_id == sink.one("GET /v1/a").proto.span_id
