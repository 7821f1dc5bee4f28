"""The example's wiring, with word counts for embeddings and a model server that echoes."""

import json
import re
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from fastapi.testclient import TestClient

import tailgate
from examples.rag_service.rag import answering
from examples.rag_service.rag.app import create_app
from examples.rag_service.rag.corpus import KEYWORDS, PASSAGES, keyword_share
from examples.rag_service.rag.retrieval import Library
from examples.rag_service.rag.settings import Settings
from tailgate.testing import capture
from tailgate_budgets import parse

EXAMPLE = Path(__file__).parents[2] / "examples/rag_service"
QUESTION = "Where does the ferry leave from?"


def count_words(text):
    buckets = [zlib.crc32(word.encode()) % 512 for word in re.findall(r"\w+", text.lower())]
    return np.bincount(buckets, minlength=512).astype(np.float32)


class EchoModel(BaseHTTPRequestHandler):
    """Streams the words of the prompt back, one token each."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.calls.append(body)
        self.send_response(self.server.status)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for word in body["messages"][-1]["content"].split()[: body["max_tokens"]]:
            chunk = {"choices": [{"index": 0, "delta": {"content": f"{word} "}}]}
            self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())
        self.wfile.write(b"data: [DONE]\n\n")


@pytest.fixture
def model():
    with ThreadingHTTPServer(("127.0.0.1", 0), EchoModel) as server:
        server.calls, server.status = [], 200
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def ask(model):
    settings = Settings(model_url=f"http://127.0.0.1:{model.server_port}/v1", tokens_per_second=99)
    with TestClient(create_app(settings, Library(PASSAGES, count_words))) as client:

        def post(token=settings.token, **options):
            headers = {"Authorization": f"Bearer {token}"}
            with capture() as spans:
                reply = client.post("/chat", json={"question": QUESTION} | options, headers=headers)
            return reply, spans

        yield post


def test_every_step_belongs_to_the_request_and_the_answer_is_scored(ask):
    reply, spans = ask()
    assert "Herring Quay" in reply.text
    for step in ["auth", "cache", "embed", "ann_search", "queue", "post_processing"]:
        assert spans.parent(step).name == "chat"
    assert spans.one("chat").attributes["tailgate.score.answer"] == 1


def test_k_and_the_answers_length_vary_by_request_and_move_the_score(ask, model):
    reply, spans = ask(k=5, max_tokens=3)
    prompt = model.calls[0]["messages"][-1]["content"]
    assert sum(passage in prompt for passage in PASSAGES) == 5
    assert len(reply.text.split()) == 3
    tags = spans.one("chat").attributes
    assert (tags["k"], tags["max_tokens"]) == (5, 3)
    assert (tags["tailgate.score.retrieval"], tags["tailgate.score.answer"]) == (1, 0)


def test_a_repeat_comes_from_the_cache_unless_it_declines(ask, model):
    (first, _), (second, spans) = ask(max_tokens=20), ask(max_tokens=20)
    assert (second.text, len(model.calls)) == (first.text, 1)
    assert spans.one("cache").attributes["cache.hit"] is True
    ask(max_tokens=20, cache=False)
    assert len(model.calls) == 2


def test_a_spent_budget_shortens_the_answer_which_is_then_not_cached(ask, model, monkeypatch):
    monkeypatch.setattr(tailgate, "remaining", lambda: 0.0)
    assert ask()[1].one("chat").attributes["shortened"] is True
    monkeypatch.setattr(tailgate, "remaining", lambda: 4.0)
    assert ask()[1].one("chat").attributes["shortened"] is False
    lengths = [call["max_tokens"] for call in model.calls]
    assert lengths == [answering.SHORTEST_ANSWER, answering.FULL_ANSWER]


def test_a_wrong_token_never_reaches_the_model(ask, model):
    assert (ask(token="wrong")[0].status_code, model.calls) == (401, [])


def test_a_failing_model_is_a_failed_request_and_frees_its_slot(ask, model):
    model.status = 404
    reply, spans = ask()
    assert (reply.status_code, spans.one("chat").status) == (502, "error")
    model.status = 200
    assert ask()[0].status_code == 200


def test_the_corpus_holds_every_expected_keyword():
    assert {keyword_share(words, " ".join(PASSAGES)) for words in KEYWORDS.values()} == {1}
    assert keyword_share(["wind", "tides"], "The windmill and the TIDES") == 0.5


def test_the_budgets_file_is_valid():
    assert "chat" in parse((EXAMPLE / "budgets.toml").read_text("utf-8"), "budgets.toml").actions
