import json
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tailgate_budgets import TailgateError
from tailgate_load.inputs.variants import matrix_of

QUICKLY = ["--rate", 200, "--warm-up", 0, "--max-lag", "9s", "--format", "json"]
APP = """
import tailgate

asked = []

@tailgate.action("chat")
def chat(question, k):
    asked.append((k, question))
    tailgate.score("answer", min(k / 2, 1))
    return "word " * k

def brevity(body, answer):
    return 1 / len(answer.split())
"""


@contextmanager
def recording():
    class Recorder(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            seen.append((self.path, body))
            self.send_response(422 if body.get("k") == 99 else 200)
            self.end_headers()

    seen = []
    with ThreadingHTTPServer(("127.0.0.1", 0), Recorder) as server:
        server.socket.listen(socket.SOMAXCONN)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", seen
        finally:
            server.shutdown()


@pytest.mark.slow
def test_variants_take_turns_on_the_same_questions_and_are_judged_by_their_scores(
    cli, tmp_path, monkeypatch
):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "matrix_app.py").write_text(APP)
    (tmp_path / "questions.jsonl").write_text("".join(f'{{"question": {n}}}\n' for n in range(99)))
    (tmp_path / "prices.toml").write_text(
        '[variants]\n"k=1".request = 1\n"k=2".request = 2\n"k=4".request = 4'
    )
    ran = cli(
        *("pareto", "matrix_app:chat", "--bodies", "questions.jsonl", "--vary", "k=1,2,4"),
        *("--requests", 80, "--rounds", 2, "--score", "matrix_app:brevity", "--name", "first"),
        *("--floor", "answer=0.8", *QUICKLY),
    )
    assert ran.code == 0, ran.err
    found = json.loads(ran.out)
    assert (found["recommended"], found["is_matrix"]) == ("k=2", True)
    figures = {v["variant"]: (v["requests"], v["quality"]) for v in found["variants"]}
    assert figures == {"k=1": (80, 0.5), "k=2": (80, 1), "k=4": (80, 1)}

    from matrix_app import asked

    # Each turn begins with one request that is not counted.
    turns = [asked[start + 1 : start + 41] for start in range(0, len(asked), 41)]
    assert [{k for k, _ in turn} for turn in turns] == [{1}, {2}, {4}, {4}, {2}, {1}]
    questions = [sorted(question for _, question in turn) for turn in turns]
    assert questions == [list(range(40))] * 3 + [list(range(40, 80))] * 3

    again = cli("pareto", "--load-run", "first", "--score", "brevity", "--format", "json")
    assert json.loads(again.out)["recommended"] == "k=1"


@pytest.mark.slow
def test_values_reach_the_url_and_the_body_and_runs_can_be_compared(cli, tmp_path):
    with recording() as (url, seen):
        (tmp_path / "matrix.toml").write_text(
            '[vary]\nindex = ["a/b"]\noptions.k = [1]\n[variants.near]\nmodel = "s"\n'
            f'[variants.far]\ntarget = "{url}/far/{{index}}"'
        )
        once = ["--requests", 1, "--body", '{"options": {"n": 7}}', "--action", "ask", *QUICKLY]
        ran = cli("pareto", url + "/{index}", "--matrix", "matrix.toml", "--name", "one", *once)
        assert ran.code == 0, ran.err
        assert seen[1::2] == [
            (path, {"options": {"n": 7, "k": 1}} | more)
            for path, more in (("/a%2Fb", {"model": "s"}), ("/far/a%2Fb", {}))
        ]
        assert len(json.loads(ran.out)["variants"]) == 2

        refused = cli("pareto", url, "--vary", "k=1,99", "--name", "two", *once)
    assert refused.code == 2
    assert "k=99: POST" in refused.err
    assert "--load-run two" in refused.err
    for chosen in (["--by", "load_run"], ["--load-run", "one,two"]):
        rows = json.loads(cli("pareto", *chosen, "--format", "json").out)["variants"]
        assert {row["variant"]: row["requests"] for row in rows} == {"one": 2, "two": 1}


@pytest.mark.parametrize(
    ("typed", "values"),
    [
        ("k = 1, 2,", [1, 2]),
        ("k=[1,2]", [1, 2]),
        ('k="1",true,0.5', ["1", True, 0.5]),
        ("k=gpt-4.1,llama3:8b,False", ["gpt-4.1", "llama3:8b", False]),
    ],
)
def test_values_are_json_where_they_can_be(typed, values):
    assert [variant.changes["k"] for variant in matrix_of([typed], None)] == values


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ([], "what to vary"),
        (["k"], "a name and its values"),
        (["k=1,1"], "twice"),
        (["k=1", "k=2"], "twice"),
        ([f"k{n}=1,2,3" for n in range(5)], "243 variants"),
    ],
)
def test_a_senseless_matrix_is_refused(typed, advice):
    with pytest.raises(TailgateError, match=advice):
        matrix_of(typed, None)
