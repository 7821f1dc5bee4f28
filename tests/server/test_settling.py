"""A query through a server sees every span that was acknowledged before it."""

import threading
import time

import httpx
import pytest

from tailgate_analysis import connect
from tailgate_budgets import BudgetsFile, TailgateError
from tailgate_collector.pipeline.writer import Writer
from tailgate_server import api
from tailgate_server.running import Settings, running
from tests.support.otlp import as_protobuf, otlp_spans

COUNT = "SELECT count(*) FROM requests"


@pytest.fixture
def server(tmp_path):
    settings = Settings(tmp_path / "tailgate.duckdb", BudgetsFile(), dashboard=False, monitor=False)
    with running(settings) as started:
        yield started


def send_one(server):
    httpx.post(
        f"{server.otlp_http_url}/v1/traces",
        content=as_protobuf(otlp_spans([5])),
        headers={"Content-Type": "application/x-protobuf"},
        timeout=60,
    ).raise_for_status()


def before_each_write(monkeypatch, wait):
    write = Writer.write

    def delayed(writer, spans, *arguments, **options):
        if len(spans):
            wait()
        return write(writer, spans, *arguments, **options)

    monkeypatch.setattr(Writer, "write", delayed)


@pytest.mark.slow
def test_a_slow_write_is_waited_for(server, monkeypatch):
    before_each_write(monkeypatch, lambda: time.sleep(2.5))
    send_one(server)
    assert len(connect(url=server.url).requests()) == 1


def test_a_query_just_after_another_sees_what_came_between(server, monkeypatch):
    monkeypatch.setattr(server.ingest, "burst_gap_s", 600)
    store = connect(url=server.url)
    assert store.sql(COUNT).item() == 0
    send_one(server)
    assert store.sql(COUNT).item() == 1


def test_a_stuck_write_gives_an_error_and_no_stale_answer(server, monkeypatch):
    released = threading.Event()
    before_each_write(monkeypatch, lambda: released.wait(60))
    send_one(server)
    with monkeypatch.context() as patch:
        patch.setattr(api, "MAX_SETTLE_S", 0.2)
        with pytest.raises(TailgateError, match="still storing"):
            connect(url=server.url).sql(COUNT)
    released.set()
    assert connect(url=server.url).sql(COUNT).item() == 1
