import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tailgate_budgets import TailgateError
from tailgate_cluster import receiving
from tailgate_cluster.lake import LakeError, Objects, journal
from tailgate_cluster.receiving import PutQueue
from tailgate_collector.pipeline import deliveries
from tailgate_collector.pipeline.queue import Unavailable
from tests.support.otlp import as_protobuf, otlp_spans
from tests.support.processes import eventually


def export(requests=1):
    return deliveries.from_protobuf(as_protobuf(otlp_spans([10] * requests)))


def offer(queue, delivery):
    with suppress(Unavailable):
        queue.put(delivery)
        return True
    return False


@pytest.fixture
def held(lake, monkeypatch):
    """Puts wait until it is set."""
    released, put = threading.Event(), lake.catalog.objects.put
    monkeypatch.setattr(lake.catalog.objects, "put", lambda *a: released.wait(60) and put(*a))
    yield released
    released.set()


def test_small_exports_share_a_put_and_none_is_acknowledged_before_it(lake, held, monkeypatch):
    monkeypatch.setattr(receiving, "_WAIT_FOR_PUT_S", 60)
    with closing(PutQueue(lake.catalog.objects)) as queue, ThreadPoolExecutor(20) as senders:
        replies = [senders.submit(queue.put, export())]
        eventually(lambda: queue._began)
        replies += [senders.submit(queue.put, export()) for _ in range(19)]
        eventually(lambda: queue._next.spans == 38)
        queue.count(refused_export="that could not be read", unsampled=3)
        assert not any(reply.done() for reply in replies)
        held.set()
        for reply in replies:
            reply.result()
    assert [item.spans for item in journal.waiting(lake.catalog.objects)] == [2, 38]
    lake.store()
    health = lake.sql("SELECT accepted, refused, unsampled FROM health")
    assert health == [{"accepted": 40, "refused": 1, "unsampled": 3}]


def test_a_slow_store_turns_senders_away_in_bounded_memory(lake, held, monkeypatch):
    monkeypatch.setattr(receiving, "_WAIT_FOR_PUT_S", 0.3)
    monkeypatch.setattr(receiving, "MAX_WAITING_BYTES", 3 * len(export().record))
    with closing(PutQueue(lake.catalog.objects)) as queue, ThreadPoolExecutor(20) as senders:
        assert not any(senders.map(lambda _: offer(queue, export()), range(60)))
        assert len(queue._next.records) <= 3
        assert eventually(lambda: queue.problem) == "the object store is slow"
        held.set()
        eventually(lambda: offer(queue, export()))


def test_it_recovers_by_itself_once_the_store_is_back(lake, monkeypatch, caplog):
    def away(*_):
        raise LakeError("cannot write to s3://private-bucket")

    with closing(PutQueue(lake.catalog.objects)) as queue:
        with monkeypatch.context() as patch:
            patch.setattr(lake.catalog.objects, "put", away)
            with pytest.raises(Unavailable, match=r"^the object store cannot be written$"):
                queue.put(export())
        eventually(lambda: not queue.problem)
        queue.put(export())
    assert "private-bucket" in caplog.text
    lake.store()
    assert lake.value("SELECT count(*) FROM spans") == 2


@contextmanager
def s3_that_answers(conditional_put):
    class Handler(BaseHTTPRequestHandler):
        def do_PUT(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response(conditional_put if "if-none-match" in self.headers else 200)
            self.send_header("ETag", '"1"')
            self.send_header("Content-Length", "0")
            self.end_headers()

        do_POST = do_PUT

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("status", [200, 400, 501])
def test_a_store_that_ignores_or_refuses_conditional_puts_is_refused(monkeypatch, status):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "key")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
    with s3_that_answers(status) as url, pytest.raises(TailgateError, match="no conditional puts"):
        monkeypatch.setenv("AWS_ENDPOINT_URL", url)
        Objects(f"s3://bucket/{status}").check_conditional_puts()


def test_without_credentials_no_metadata_address_is_asked(monkeypatch):
    for name in ("ACCESS_KEY_ID", "WEB_IDENTITY_TOKEN_FILE", "EC2_METADATA_DISABLED"):
        monkeypatch.delenv(f"AWS_{name}", raising=False)
    with pytest.raises(TailgateError, match="S3 needs credentials"):
        Objects("s3://bucket/lake")  # which connects to nothing
