import socket
import ssl
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry import trace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.util import _importlib_metadata

import tailgate
from tailgate import attributes as names
from tailgate._core.span import Span, Spec
from tailgate._export.encode import encode_request, encode_span
from tests.sdk.sink import Sink, decode, eventually


def record(name="request", count=1):
    for _ in range(count):
        with tailgate.action(name):
            pass


def test_a_request_arrives_without_a_flush(sink):
    tailgate.init("rag", release="v2", environment="prod", endpoint=sink.url, resource={"a": True})
    before = time.time_ns()
    with tailgate.action("chat"), pytest.raises(KeyError), tailgate.step("auth") as span:
        span.add_event("retry", {"attempt": 2})
        span.add_link(trace.SpanContext(1, 2, True))
        raise KeyError
    eventually(lambda: len(sink.spans) == 2)
    chat, auth = sink.one("chat"), sink.one("auth").proto
    expected = {names.SERVICE: "rag", names.RELEASE: "v2", names.ENVIRONMENT: "prod", "a": True}
    assert chat.resource.items() >= expected.items()
    assert (auth.trace_id, auth.parent_span_id) == (chat.proto.trace_id, chat.proto.span_id)
    assert (auth.status.code, auth.kind, auth.events[0].name) == (2, 1, "retry")
    assert int.from_bytes(auth.links[0].span_id) == 2
    assert abs(auth.start_time_unix_nano - before) < 30e9
    assert chat.proto.parent_span_id == b""
    assert sink.requests[0][0] == "/v1/traces"


scalars = st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(allow_nan=False)
values = scalars | st.text(max_size=300) | st.binary() | st.lists(scalars, max_size=4)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.text(max_size=200), st.dictionaries(st.text() | st.just("fixed"), values, max_size=5))
def test_protobuf_reads_back_whatever_was_encoded(name, attributes):
    span = Span(Spec(name, {"fixed": "default"}), {})
    span.set_attributes(attributes)
    span.finish()
    (found,) = decode(encode_request({}, {"scope": [encode_span(span)]}))
    expected = {"fixed": "default", **attributes}
    assert found.name == name
    assert {key: repr(value) for key, value in found.attributes.items()} == {
        key: repr(value) for key, value in expected.items()
    }


def test_text_that_is_not_unicode_is_still_delivered(sink):
    tailgate.init(endpoint=sink.url)
    with tailgate.action("a\ud800"):
        tailgate.tag({"b\ud800": "c\ud800", 1: 2**70})
    assert tailgate.flush()
    assert sink.one("a?").attributes.items() >= {"b?": "c?", "1": str(2**70)}.items()


def test_init_again_delivers_the_old_spans_under_the_old_settings(sink):
    for release in "v1", "v2":
        tailgate.init(release=release, endpoint=sink.url)
        record(release)
    assert tailgate.flush()
    assert [span.resource[names.RELEASE] for span in sink.spans] == sink.names() == ["v1", "v2"]


def test_many_threads_lose_nothing(sink):
    tailgate.init(endpoint=sink.url)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(record, ["request"] * 8, [500] * 8))
    assert tailgate.flush(30)
    assert len({span.proto.span_id for span in sink.spans}) == len(sink.spans) == 4000


def test_an_overloaded_collector_is_retried(sink):
    tailgate.init(endpoint=sink.url)
    sink.replies = [(503, b""), (429, b"")]
    record()
    assert tailgate.flush(30)
    assert (len(sink.requests), len(sink.spans)) == (3, 1)


def test_a_connection_closed_while_idle_loses_nothing(sink, caplog):
    tailgate.init(endpoint=sink.url)
    sink.drops_connections = True
    for _ in range(3):
        record()
        assert tailgate.flush(30)
    assert len(sink.spans) == 3
    assert not caplog.records


PARTIAL = ExportTraceServiceResponse(partial_success={"rejected_spans": 1}).SerializeToString()


@pytest.mark.parametrize("reply", [(400, b""), (307, b""), (200, PARTIAL)])
def test_refused_spans_fail_the_flush_and_are_counted(sink, reply):
    tailgate.init(endpoint=sink.url)
    sink.replies = [reply]
    record()
    assert not tailgate.flush(30)
    record("next")
    assert tailgate.flush(30)
    assert sink.one("next").resource[names.DROPPED_SPANS] == 1


def test_the_buffer_is_bounded_and_its_drops_reach_the_collector(sink, monkeypatch):
    monkeypatch.setenv("OTEL_BSP_MAX_QUEUE_SIZE", "10")
    tailgate.init(endpoint=sink.url)
    sink.answering.clear()
    record()
    eventually(lambda: sink.requests)
    record(count=100)
    assert not tailgate.flush(0.01)
    sink.answering.set()
    assert tailgate.flush(30)
    assert len(sink.spans) == 11
    assert sink.spans[-1].resource[names.DROPPED_SPANS] == 90


def test_spans_wait_for_a_collector_that_starts_late(caplog):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        tailgate.init(endpoint=f"127.0.0.1:{port}")
        record()
        assert not tailgate.flush(600)  # at once, because nothing listens
    assert "tailgate serve" in caplog.text
    with Sink(port) as late:
        eventually(lambda: late.names() == ["request"])
        assert tailgate.flush(30)


def test_a_sampled_trace_is_whole_and_carries_its_weight(sink):
    tailgate.init(endpoint=sink.url, sample_rate=0.25)
    for _ in range(1000):
        with tailgate.action("request", p95="1h"), tailgate.step("step"):
            assert 0 < tailgate.remaining() <= 3600
    assert tailgate.flush(30)
    assert 150 < sink.names().count("request") == sink.names().count("step") < 350
    assert {span.proto.trace_state for span in sink.spans} == {"ot=th:c"}
    assert min(span.proto.trace_id[9] for span in sink.spans) >= 0xC0


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 "
        "-subj /CN=sink -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    )
    try:
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    except FileNotFoundError:
        pytest.skip("openssl is not on PATH")
    return folder / "cert.pem", folder / "key.pem"


def trust(monkeypatch, cert, key):
    for name, path in ("CERTIFICATE", cert), ("CLIENT_CERTIFICATE", cert), ("CLIENT_KEY", key):
        monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{name}", str(path))


def test_https_verifies_the_server_and_shows_a_client_certificate(certificate, monkeypatch):
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate[0])
    tls.load_cert_chain(*certificate)
    tls.verify_mode = ssl.CERT_REQUIRED
    with Sink(tls=tls) as secure:
        tailgate.init(endpoint=secure.url)
        record("untrusted")
        assert not tailgate.flush(30)
        trust(monkeypatch, *certificate)
        tailgate.init(endpoint=secure.url)
        record("trusted")
        assert tailgate.flush(30)
        assert secure.names() == ["trusted"]


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_grpc(certificate, monkeypatch, scheme):
    received = []

    def export(body, context):
        received.append((decode(body)[0].name, dict(context.invocation_metadata())["x-key"]))
        return b""

    service = "opentelemetry.proto.collector.trace.v1.TraceService"
    methods = {"Export": grpc.unary_unary_rpc_method_handler(export)}
    handlers = [grpc.method_handlers_generic_handler(service, methods)]
    server = grpc.server(ThreadPoolExecutor(1), handlers)
    if scheme == "https":
        cert, key = (path.read_bytes() for path in certificate)
        credentials = grpc.ssl_server_credentials([(key, cert)], cert, require_client_auth=True)
        port = server.add_secure_port("127.0.0.1:0", credentials)
        trust(monkeypatch, *certificate)
    else:
        port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"{scheme}://127.0.0.1:{port}")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "X-Key=1")
    try:
        tailgate.init()
        record()
        assert tailgate.flush(30)
    finally:
        server.stop(0)
    assert received == [("request", "1")]


def test_a_proxy_is_used_and_gets_no_key_of_another_back_end(sink, monkeypatch):
    monkeypatch.setenv("http_proxy", sink.url)
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "https://vendor.invalid")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "Vendor-Key=secret")
    tailgate.init("rag", endpoint="http://collector.invalid:4318", headers={"x-key": "1"})
    with tailgate.action("chat", p95="1s"), tailgate.step("auth"):
        tailgate.tag(tenant="a")
    assert tailgate.flush(30)
    path, headers = sink.requests[0]
    assert (path, headers["x-key"]) == ("http://collector.invalid:4318/v1/traces", "1")
    assert "secret" not in str(headers)
    chat, auth = sink.one("chat"), sink.one("auth")
    assert (chat.resource[names.SERVICE], chat.attributes[names.BUDGET]) == ("rag", "p95=1000")
    assert (auth.proto.parent_span_id, auth.attributes["tenant"]) == (chat.proto.span_id, "a")


def test_a_short_program_delivers_through_a_proxy_at_exit(program, sink):
    settings = {"TAILGATE_ENDPOINT": "http://collector.invalid", "no_proxy": ""}
    assert program("tailgate.step('work')(int)()", http_proxy=sink.url, **settings).stderr == ""
    assert sink.names() == ["work"]


def test_a_short_program_delivers_over_grpc_at_exit(program, server):
    settings = {
        "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc",
        "TAILGATE_ENDPOINT": f"http://{server.otlp_grpc_address}",
    }
    at_once = "tailgate.action('job')(int)()"
    after_main = "import threading; threading.Timer(0.3, tailgate.action('job')(int)).start()"
    assert [program(source, **settings).stderr for source in (at_once, after_main)] == ["", ""]
    eventually(lambda: server.sql("SELECT action FROM requests") == [("job",)] * 2)


def test_loopback_is_not_sent_through_a_proxy(sink, monkeypatch):
    with Sink() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        tailgate.init(endpoint=sink.url)
        record()
        assert tailgate.flush(30)
    assert (sink.names(), proxy.requests) == (["request"], [])


@pytest.fixture
def credential_provider(tmp_path, monkeypatch):
    (tmp_path / "signer.py").write_text(
        "import requests\n"
        "def session():\n"
        "    signed = requests.Session()\n"
        "    signed.auth = ('user', 'key')\n"
        "    return signed\n"
    )
    (about := tmp_path / "signer-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: signer\nVersion: 1\n")
    group = "[opentelemetry_otlp_credential_provider]"
    (about / "entry_points.txt").write_text(f"{group}\nsigner = signer:session\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("OTEL_PYTHON_EXPORTER_OTLP_HTTP_CREDENTIAL_PROVIDER", "signer")
    _importlib_metadata._original_entry_points_cached.cache_clear()


def test_a_credential_provider_signs_exports(sink, credential_provider):
    tailgate.init(endpoint=sink.url)
    record()
    assert tailgate.flush(30)
    assert sink.requests[0][1]["authorization"] == "Basic dXNlcjprZXk="


@pytest.mark.parametrize(
    ("replies", "arrived"), [([401] * 8, ["first", "next"]), ([400, 200] * 3, ["next"])]
)
def test_the_stock_exporter_keeps_a_batch_unless_that_alone_is_refused(
    sink, credential_provider, replies, arrived
):
    sink.replies = [(status, b"") for status in replies]
    tailgate.init(endpoint=sink.url)
    record("first")
    eventually(lambda: not sink.replies)
    record("next")
    eventually(lambda: "next" in sink.names())
    assert sink.names() == arrived
