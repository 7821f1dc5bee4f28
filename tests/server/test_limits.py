import gzip
import socket
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import grpc
import httpx
import pytest
import zstandard
from starlette.responses import PlainTextResponse

from tailgate_analysis import TailgateError
from tailgate_collector.decode import limits, otlp_json, otlp_protobuf
from tailgate_collector.decode.errors import DecodeError
from tailgate_server.http import connections
from tailgate_server.http.listeners import LOOPBACK, HttpThread, listen, port_of
from tailgate_sql.query import Query
from tailgate_sql.query import watch as query_watch
from tests.server.callers import PROTOBUF, ask, export, send
from tests.support.otlp import as_protobuf, otlp_spans
from tests.support.processes import eventually, serving

MIB = 2**20


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("limits"), "--no-dashboard") as running:
        yield running


def nested(content, *numbers):
    """`content` inside protobuf fields with these numbers, the outermost first."""
    for number in reversed(numbers):
        length = bytes(len(content) >> 7 * at & 127 | 128 * (at < 4) for at in range(5))
        content = bytes([number << 3 | 2]) + length + content
    return content


def many(number, count):
    return bytes([number << 3 | 2, 0]) * count


def test_compression_bombs_are_refused(server):
    plain = bytes(65 * MIB)
    for encoding, compress in (("deflate", zlib.compress), ("zstd", zstandard.compress)):
        assert send(server, compress(plain), {"content-encoding": encoding}).status_code == 413
    assert send(server, gzip.compress(plain) * 64, {"content-encoding": "gzip"}).status_code == 413
    assert export(server, plain, compression=grpc.Compression.Gzip) == "RESOURCE_EXHAUSTED"


def test_large_bodies_wait_their_turn_and_small_ones_still_pass(server):
    head = f"POST /v1/traces HTTP/1.1\r\nContent-Type: {PROTOBUF}\r\nContent-Length: {64 * MIB}"
    large = as_protobuf(otlp_spans([5])) + nested(bytes(4 * MIB), 15)
    with ExitStack() as stack:
        for _ in range(2):
            stalled = socket.create_connection((LOOPBACK, httpx.URL(server.otlp_http_url).port))
            stack.enter_context(stalled).sendall(f"{head}\r\n\r\n".encode() + bytes(63 * MIB))
        assert eventually(lambda: send(server, large).headers.get("retry-after")) == "1"
        assert send(server).status_code == 200
    eventually(lambda: send(server, large).status_code == 200)


@pytest.mark.parametrize(
    ("path", "number", "count", "named"),
    [
        ((), 1, limits.MAX_SPANS, "resources"),
        ((1,), 2, limits.MAX_SPANS, "scopes"),
        ((1, 2), 2, limits.MAX_SPANS, "spans"),
        ((1, 2, 2), 11, limits.MAX_EVENTS, "events"),
        ((1, 2, 2), 9, limits.MAX_ATTRIBUTES, "attributes"),
        ((1, 1), 1, limits.MAX_ATTRIBUTES, "attributes"),
        ((1, 2, 2, 11), 3, limits.MAX_ATTRIBUTES, "attributes"),
        ((1, 2, 2, 13), 4, limits.MAX_ATTRIBUTES, "attributes"),
    ],
)
def test_every_repeated_part_of_a_protobuf_is_counted(path, number, count, named):
    with pytest.raises(DecodeError, match=f"over {count:,} {named}"):
        otlp_protobuf.parse(nested(many(number, count + 1), *path))


def test_a_large_resource_counts_for_each_of_its_spans():
    block = nested(bytes(MIB), 1, 1, 1) + nested(many(2, 300), 2)
    with pytest.raises(DecodeError, match="for each span"):
        otlp_protobuf.parse(nested(block, 1))


@pytest.mark.parametrize(
    ("spans", "count", "named"),
    [
        (b"%s", 2_000_000, "commas"),
        (b"%s", 500_000, "spans"),
        (b'{"links":[%s]}', 500_000, "links"),
    ],
)
def test_json_is_counted_too(spans, count, named):
    body = b'{"resourceSpans":[{"scopeSpans":[{"spans":[%s]}]}]}' % spans % (b"{}," * count + b"{}")
    with pytest.raises(DecodeError, match=named):
        otlp_json.decode(body)


@contextmanager
def plain_server():
    async def app(scope, receive, send):
        if scope["type"] == "http":
            while (await receive()).get("more_body"):
                pass
            await PlainTextResponse("ok")(scope, receive, send)

    sockets = listen(LOOPBACK, 0, "--port")
    where, thread = (LOOPBACK, port_of(sockets)), HttpThread(app, sockets, None)
    try:
        yield where
    finally:
        thread.stop()


def is_dropped(connection):
    with connection, suppress(ConnectionResetError):
        return connection.recv(1) == b""
    return True


def test_slow_connections_are_dropped(monkeypatch):
    monkeypatch.setattr(connections, "HEAD_S", 0.2)
    monkeypatch.setattr(connections, "BODY_S", 0.2)
    beginnings = b"", b"GET / HTTP/1.1\r\nHo", b"POST / HTTP/1.1\r\nContent-Length: 9\r\n\r\nx"
    with plain_server() as where:
        slow = [socket.create_connection(where, 30) for _ in beginnings]
        for connection, beginning in zip(slow, beginnings, strict=True):
            connection.sendall(beginning)
        assert all(map(is_dropped, slow))


def test_idle_connections_make_room_for_a_sender(monkeypatch):
    monkeypatch.setattr(connections, "MAX_CONNECTIONS", 3)
    monkeypatch.setattr(connections, "HEAD_S", 50)
    with plain_server() as where, ExitStack() as stack:
        idle = [stack.enter_context(socket.create_connection(where, 30)) for _ in range(3)]
        assert httpx.get("http://{}:{}".format(*where), timeout=30).text == "ok"
        assert is_dropped(idle[0])


def test_a_query_cannot_sleep_but_may_build_long_values(store):
    with pytest.raises(TailgateError, match=r"pg_sleep\(\)"):
        store.client.run(Query("SELECT pg_sleep(1)"))
    sql = "SELECT len(repeat('x', n)), len(range(n)) FROM (SELECT 20000 AS n)"
    assert [column[0].as_py() for column in store.client.run(Query(sql)).columns] == [20000] * 2


def test_a_query_is_stopped_when_it_spills_too_much(store, monkeypatch):
    monkeypatch.setattr(query_watch, "MAX_SPILL_BYTES", MIB)
    with pytest.raises(TailgateError, match="spilled"):
        store.client.run(Query("SELECT repeat('x', 2000) || range FROM range(3000000) ORDER BY 1"))


def test_the_api_bounds_what_goes_in_and_out(server):
    assert ask(server, " " * 17 * MIB).status_code == 413
    assert "64 MiB" in ask(server, "SELECT repeat('x', 9000) FROM range(9000)").text
    assert "100,000 rows" in ask(server, "FROM range(100001)").text
    assert ask(server, seconds="-inf").status_code == ask(server, parameters=3).status_code == 400


def test_ingest_outlives_memory_hogs(server):
    hogs = [
        f"SELECT {hog} FROM range(10000000000)"
        for hog in ("median(range)", "len(list(range))", "length(string_agg(repeat('x', 99)))")
    ]
    sent = 0
    with ThreadPoolExecutor(len(hogs)) as pool:
        answers = [pool.submit(ask, server, sql, seconds=2) for sql in hogs]
        while not all(answer.done() for answer in answers):
            sent += send(server, as_protobuf(otlp_spans([5], action="meanwhile"))).is_success
    assert all("past its" in answer.result().json()["error"] for answer in answers)
    assert sent
    count = "SELECT count(*) FROM requests WHERE action = 'meanwhile'"
    eventually(lambda: server.sql(count) == [(sent,)])
