import json
import signal
import socket
import subprocess
import threading

import pytest

from tailgate_load.plan import Plan
from tailgate_load.running import run
from tests.support.load_server import bare_server
from tests.support.processes import COMMAND, environment, eventually

MEASURED = "FROM requests WHERE load_run = 'r'"
FEW = ("--rate", 100, "--requests", 4, "--name", "r")


def share_of_hello(body, answer):
    return {"right": answer == body["_expected"], "length": len(answer)}


def test_errors_and_timeouts_count_and_secrets_are_not_stored(
    load, rows, site, tmp_path, monkeypatch
):
    monkeypatch.setenv("KEY", "s3cret-key")
    monkeypatch.setenv("http_proxy", f"{site.url}/no-proxy".replace("http:", "broken:"))
    (tmp_path / "b.jsonl").write_text('{"status": 503}\n{"sleep": 60}\n{}\n{}\n')
    options = ("-H", "Authorization: Bearer ${KEY}", "--bodies", "b.jsonl", "--timeout", "1s")
    result = load(f"{site.url}/echo?key=s3cret-query", *FEW, *options, "--format", "json")
    found = json.loads(result.out)
    assert (result.code, found["action"], found["requests"]) == (0, "POST /echo", 4)
    assert (found["errors"], found["error_rate"]) == ({"503": 1, "timeout": 1}, 0.5)
    assert found["p99_ms"] >= 1000
    assert {headers["authorization"] for headers, _ in site.seen} == {"Bearer s3cret-key"}
    sent = {headers["traceparent"] for headers, _ in site.seen[1:]}
    assert sent == {f"00-{t}-{s}-01" for t, s in rows(f"SELECT trace_id, span_id {MEASURED}")}
    assert [h["tracestate"][14:] for h, _ in site.seen] == ["r/warm-up", "r", "r", "r", "r"]
    assert "s3cret" not in str([rows("FROM spans"), rows("FROM resources"), result])


def test_an_openai_stream_gives_its_first_token_tokens_and_score(load, rows, site):
    body = '{"model": "m", "stream": true, "_expected": "Hello"}'
    score = "tests.load.test_http:share_of_hello"
    assert not load(f"{site.url}/v1/chat/completions", *FEW, "--body", body, "--score", score).code
    assert site.seen[0][1] == {"model": "m", "stream": True} | {
        "stream_options": {"include_usage": True}
    }
    found = rows(f"""
        SELECT DISTINCT model, input_tokens, output_tokens, ttft_ms BETWEEN 50 AND duration_ms,
            attributes ->> 'tailgate.score.right', attributes ->> 'tailgate.score.length' {MEASURED}
    """)
    assert found == [("m", 7, 2, True, "1.0", "5.0")]
    assert {"prefill", "decode"} <= {step for (step,) in rows("SELECT step FROM request_steps")}


def test_streamed_text_has_a_first_token_and_a_stream_may_fail_inside(load, rows, site):
    run(Plan(target=f"{site.url}/text", name="r", rate=100, requests=2, warm_up_s=0))
    assert rows(f"SELECT DISTINCT ttft_ms >= 50, duration_ms >= 250 {MEASURED}") == [(True, True)]
    broken = load(f"{site.url}/broken", *FEW[:4])
    assert "stream_error × 4" in broken.out and "most requests failed" in broken.out


def test_a_stream_that_ends_before_its_last_frame_failed(load, site):
    assert "stream_cut × 4" in load(f"{site.url}/cut", *FEW[:4]).out


def test_a_rejection_is_listed_but_is_no_error_and_no_success(load, rows, site, tmp_path):
    (tmp_path / "b.jsonl").write_text('{}\n{"status": 404}\n{}\n{}\n')
    found = json.loads(
        load(f"{site.url}/echo", *FEW, "--bodies", "b.jsonl", "--format", "json").out
    )
    assert (found["errors"], found["error_rate"]) == ({"404": 1}, 0)
    assert rows(f"SELECT count_if(rejected) {MEASURED}") == [(1,)]


def test_a_wrong_target_gets_one_line_after_one_request(load, site):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        for target, words in {
            f"http://127.0.0.1:{unheard.getsockname()[1]}/": "nothing listens there",
            f"{site.url}/moved": "redirects (302)",
            f"{site.url}/private": "answered 401",
        }.items():
            result = load(target, *FEW, "-H", "Authorization: Bearer s3cret-key")
            assert (result.code, result.err.count("\n")) == (2, 1)
            assert words in result.err and "s3cret" not in result.err
    assert len(site.seen) == 2


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ((), "--rate 10"),
        (("--rate", "0"), "--rate is 0"),
        (("--rate", "nan"), "--rate is nan"),
        (("--rate", "1e6"), "to 20,000"),
        (("--rate", "9000", "--duration", "1h"), "a run may have 2,000,000"),
        (("--rate", "1", "--duration", "soon"), "--duration: "),
        (("--rate", "1", "--speed", "2"), "--speed needs"),
        (("--rate", "1", "--name", "a,b"), "cannot name a run"),
        (("--rate", "1", "--body", "{'a': 1}"), "not JSON"),
        (("--rate", "1", "-H", "X: $TAILGATE_UNSET"), "needs the variable TAILGATE_UNSET"),
        (("--rate", "1", "-H", "X: a\r\nY: b"), "line break"),
        (("--rate", "1", "--score", "json:absent"), "cannot load json:absent"),
        (("--sweep", "4,2"), "rising rates"),
        (("--sweep", "1..100000"), "to 20,000"),
    ],
)
def test_senseless_options_are_refused_before_anything_is_sent(load, site, options, words):
    result = load(site.url, *options)
    assert (result.code, result.err.count("\n"), site.seen) == (2, 1, [])
    assert words in result.err


def test_a_run_that_the_generator_distorted_is_neither_reported_nor_gated_on(cli, load, site):
    late = load(site.url, *FEW, "--max-lag", "1ns")
    assert (late.code, late.out) == (3, "") and "late at p99" in late.err
    gate = cli("check", "--load-run", "latest")
    assert gate.code == 2 and "r is not reported" in gate.err
    options = ("--body", '{"sleep": 0.2}', "--max-in-flight", 2, "--format", "json")
    capped = json.loads(load(site.url, "--rate", 1000, "--requests", 50, *options).out)
    assert "--max-in-flight" in capped["distortion"] and capped["observed_ms"] is None
    assert "already has a run named 'r'" in load(site.url, *FEW).err


def test_a_freeze_shows_in_every_request_that_was_due_during_it(load, rows):
    frozen = []
    with bare_server(1) as server:

        def freeze():
            eventually(lambda: len(server.log()) > 2)
            frozen.extend(server.freeze(2))

        freezer = threading.Thread(target=freeze)
        freezer.start()
        options = ("--rate", 50, "--duration", 2.5, "--arrivals", "constant", "--format", "json")
        found = json.loads(load(server.url, *options, "--name", "r").out)
        freezer.join()
    began, ended = frozen
    requests = rows(f"SELECT epoch(started_at), duration_ms {MEASURED}")
    caught = [(due, ms) for due, ms in requests if began < due < ended]
    assert len(requests) == 125 and len(caught) > 25
    assert all(ms >= (ended - due) * 1000 - 5 for due, ms in caught)
    assert found["observed_ms"] > 1500  # a closed loop would have had one slow request


@pytest.mark.slow
def test_ctrl_c_keeps_what_was_measured(site, rows, tmp_path):
    options = ["--rate", "50", "--warm-up", "0", "--max-lag", "9s", "--format", "json"]
    command = [*COMMAND, "load", site.url, *options, "--name", "r"]
    with subprocess.Popen(command, cwd=tmp_path, env=environment(), stdout=subprocess.PIPE) as load:
        eventually(lambda: len(site.seen) > 5, 60)
        load.send_signal(signal.SIGINT)
        found = json.loads(load.communicate(timeout=60)[0])
    assert (load.returncode, found["ending"]) == (130, "interrupted")
    assert rows(f"SELECT count(*) {MEASURED}") == [(len(site.seen) - 1,)]
