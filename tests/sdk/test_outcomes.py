"""How a request ends, and what becomes of one that does not."""

import time
from email.utils import formatdate

import fastapi
import flask
import httpx
import pytest
from werkzeug.exceptions import NotFound

import tailgate
from tailgate import attributes as names
from tailgate._export.http import _seconds_until
from tests.sdk.sink import eventually

CALLER = "00-" + "a" * 32 + "-" + "b" * 16


def flask_client(view, **options):
    app = flask.Flask("app")
    app.route("/<name>")(view)
    app.wsgi_app = tailgate.WSGIMiddleware(app.wsgi_app, **options)
    return httpx.Client(transport=httpx.WSGITransport(app), base_url="http://app.invalid")


@pytest.mark.parametrize(
    ("code", "status"),
    [(200, "ok"), (404, "ok"), (408, "error"), (429, "error"), (499, "cancelled"), (503, "error")],
)
def test_a_status_code_decides(spans, code, status):
    flask_client(lambda name: ("", code)).get("/a")
    assert (spans[0].status, spans[0].attributes[names.HTTP_STATUS]) == (status, code)


def exception(module, name):
    return type(name, (Exception,), {"__module__": module})()


@pytest.mark.parametrize(
    ("error", "status", "code"),
    [
        (exception("langgraph.errors", "GraphInterrupt"), "ok", None),
        (exception("celery.exceptions", "Retry"), "ok", None),
        (exception("shop", "Retry"), "error", None),
        (fastapi.HTTPException(404), "ok", 404),
        (fastapi.HTTPException(429), "error", 429),
        (NotFound(), "ok", 404),
    ],
)
def test_an_exception_for_control_flow_is_no_error(spans, error, status, code):
    with pytest.raises(type(error)), tailgate.action("job"):
        raise error
    assert (spans[0].status, spans[0].attributes.get(names.HTTP_STATUS)) == (status, code)


def test_a_worker_that_is_told_to_exit_fails_its_route(spans):
    def view(name):
        raise SystemExit(1)  # as gunicorn's timeout does

    with pytest.raises(SystemExit):
        flask_client(view).get("/a")
    assert (spans[0].name, spans[0].status) == ("GET /{name}", "error")


async def test_nothing_is_recorded_under_an_excluded_path(spans):
    @tailgate.step
    def ping():
        yield "up"

    assert flask_client(lambda name: ping(), exclude="/health").get("/health").text == "up"
    app = fastapi.FastAPI()
    app.get("/health")(lambda: list(ping()))
    transport = httpx.ASGITransport(tailgate.ASGIMiddleware(app, exclude="/health"))
    async with httpx.AsyncClient(transport=transport, base_url="http://app.invalid") as client:
        assert (await client.get("/health")).json() == ["up"]
    assert spans == []
    list(ping())
    assert spans.names() == ["ping"]


def test_a_callers_random_flag_is_passed_on(spans):
    answer = flask_client(lambda name: tailgate.ticket()).get(
        "/a", headers={"traceparent": f"{CALLER}-03"}
    )
    with tailgate.queued(answer.text), tailgate.step("job") as span:
        assert span.get_span_context().trace_flags == 3
    assert spans.one("job").trace_id == "a" * 32


def test_unsampled_callers_are_warned_of_once_and_counted(sink, caplog):
    sink.is_tailgate = True
    tailgate.init(endpoint=sink.url)
    client = flask_client(lambda name: "")
    for _ in range(3):
        client.get("/a", headers={"traceparent": f"{CALLER}-00"})
    assert tailgate.flush(30)
    assert sum(int(headers[names.UNSAMPLED_HEADER] or 0) for _, headers in sink.requests) == 3
    assert sink.spans == []
    assert caplog.text.count("OTEL_TRACES_SAMPLER=always_on") == 1


@pytest.mark.parametrize("is_tailgate", [True, False])
def test_only_tailgate_is_sent_copies_of_a_request_that_runs_long(sink, clock, is_tailgate):
    sink.is_tailgate = is_tailgate
    tailgate.init(endpoint=sink.url)
    with tailgate.action("job"):
        for ms in (900, 300, 300, 1000):
            clock.advance(ms)
            assert tailgate.flush(30)
    assert tailgate.flush(30)
    copies = [
        (
            (s.proto.end_time_unix_nano - s.proto.start_time_unix_nano) / 1e6,
            names.UNFINISHED in s.attributes,
        )
        for s in sink.spans
    ]
    assert copies == [*[(1200, True), (2500, True)] * is_tailgate, (2500, False)]


def test_a_forked_worker_that_is_killed_in_its_first_request_has_reported_it(program, sink):
    sink.is_tailgate = True
    program("""
        with tailgate.action("before"):
            pass
        tailgate.flush(30)
        if not os.fork():
            with tailgate.action("job"):
                time.sleep(1.1)
                tailgate.flush(30)
                os.kill(os.getpid(), 9)
        os.wait()
    """)
    assert sink.one("job").attributes[names.UNFINISHED]


@pytest.mark.parametrize(("leave", "code"), [("sys.exit()", 0), ("os.kill(os.getpid(), 15)", -15)])
def test_a_request_that_is_running_at_exit_is_reported_however_young(program, sink, leave, code):
    sink.is_tailgate = True
    source = f"""
        import threading

        @tailgate.action
        def job():
            began.set()
            time.sleep(40)

        began = threading.Event()
        threading.Thread(target=job, daemon=True).start()
        began.wait()
        {leave}
    """
    program(source, code=code)
    assert sink.one("job").attributes[names.UNFINISHED]


def test_nothing_is_lost_at_exit_while_the_collector_answers(program, sink):
    sink.delay_s = 0.4
    source = """
        for _ in range(170):
            with tailgate.action("request"):
                pass
    """
    assert program(source, OTEL_BSP_MAX_EXPORT_BATCH_SIZE="10").stderr == ""
    assert len(sink.spans) == 170


def test_a_refusal_for_want_of_a_token_names_it(sink, caplog):
    sink.replies = [(401, b"")]
    tailgate.init(endpoint=sink.url)
    with tailgate.action("request"):
        pass
    eventually(lambda: "Bearer TOKEN" in caplog.text)
    assert "tailgate serve" not in caplog.text


def test_retry_after_may_be_a_date():
    assert _seconds_until(formatdate(time.time() + 1000, usegmt=True)) == pytest.approx(
        1000, abs=60
    )
    assert [_seconds_until(text) for text in ("7", "", "soon", formatdate(0))] == [7, 0, 0, 0]
