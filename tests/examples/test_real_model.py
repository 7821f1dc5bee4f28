"""The example on a real model, against the model server's own counters. Opt-in: a few minutes."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from tests.support.processes import environment, eventually, serving

EXAMPLE = Path(__file__).parents[2] / "examples/rag_service"
LLAMA_SERVER = os.environ.get("TAILGATE_TEST_LLAMA_SERVER", "").rstrip("/").removesuffix("/v1")
REQUESTS = 16
RUNS = {  # callers, and the service's own slots
    "alone": (1, 1),
    "server_queues": (8, 8),
    "service_queues": (8, 1),
}

pytestmark = pytest.mark.skipif(
    not LLAMA_SERVER,
    reason="set TAILGATE_TEST_LLAMA_SERVER to the URL of an idle llama-server, "
    "started as examples/rag_service/README.md says",
)


def engine_totals_ms():
    text = httpx.get(f"{LLAMA_SERVER}/metrics").raise_for_status().text
    counters = dict(re.findall(r"^llamacpp:(\w+) (\S+)$", text, re.MULTILINE))
    return {
        "prefill": 1000 * float(counters["prompt_seconds_total"]),
        "decode": 1000 * float(counters["tokens_predicted_seconds_total"]),
    }


@contextmanager
def service(server, release, slots):
    env = environment(
        RAG_PORT="0",
        RAG_MODEL_URL=f"{LLAMA_SERVER}/v1",
        RAG_MODEL_SLOTS=str(slots),
        TAILGATE_ENDPOINT=server.otlp_http_url,
        TAILGATE_RELEASE=release,
    )
    log = server.folder / f"{release}.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            [sys.executable, "-m", "rag"], cwd=EXAMPLE, env=env, stdout=output, stderr=output
        )

    def address():
        assert process.poll() is None, log.read_text()
        return re.search(r"running on (http://\S+)", log.read_text())

    try:
        yield eventually(address, 300)[1]
    finally:
        process.terminate()
        try:
            process.wait(30)
        finally:
            process.kill()


def measure(server, release, callers, slots):
    """Mean milliseconds per request: of each stored step, and by the engine's counters."""
    with service(server, release, slots) as url:
        before = engine_totals_ms()
        traffic = [sys.executable, "-m", "rag.traffic", "--url", url, "--no-cache"]
        load = [f"--callers={callers}", f"--requests={REQUESTS}", "--max-tokens=16"]
        subprocess.run([*traffic, *load], cwd=EXAMPLE, check=True, capture_output=True)
        after = engine_totals_ms()
    of_run = f"WHERE release = '{release}' AND action = 'chat'"
    eventually(lambda: server.sql(f"SELECT count(*) FROM requests {of_run}") == [(REQUESTS,)])
    steps = server.sql(f"SELECT step, sum(critical_ms) FROM request_steps {of_run} GROUP BY step")
    means = {step: total / REQUESTS for step, total in steps}
    means["request"] = sum(means.values())
    means |= {f"engine_{phase}": (after[phase] - before[phase]) / REQUESTS for phase in after}
    print(release, {name: round(ms, 1) for name, ms in sorted(means.items())})
    return means


@pytest.fixture(scope="module")
def collector(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("real_model"), "--no-dashboard") as server:
        yield server


@pytest.fixture(scope="module")
def runs(collector):
    slots = httpx.get(f"{LLAMA_SERVER}/props").json()["total_slots"]
    assert slots == 1, "start llama-server with --parallel 1"
    return {name: measure(collector, name, *load) for name, load in RUNS.items()}


@pytest.mark.parametrize("run", RUNS)
@pytest.mark.parametrize("phase", ["prefill", "decode"])
def test_phases_agree_with_the_servers_counters(runs, run, phase):
    assert runs[run][phase] == pytest.approx(runs[run][f"engine_{phase}"], rel=0.05)


def test_with_one_caller_the_phases_fill_the_call_as_the_client_timed_it(runs):
    alone = runs["alone"]
    assert alone["outside_engine"] < 0.05 * (alone["prefill"] + alone["decode"])


@pytest.mark.parametrize(
    ("run", "waiting"), [("server_queues", "outside_engine"), ("service_queues", "queue")]
)
def test_eight_callers_on_one_slot_show_as_waiting(runs, run, waiting):
    added = {name: ms - runs["alone"].get(name, 0) for name, ms in runs[run].items()}
    assert added["request"] > 2 * runs["alone"]["request"]
    assert added[waiting] > 0.85 * added["request"]


def test_real_answers_are_scored(runs, collector):
    scores = collector.sql(
        """SELECT (attributes ->> 'tailgate.score.retrieval')::DOUBLE,
                  (attributes ->> 'tailgate.score.answer')::DOUBLE
           FROM requests WHERE release = 'alone' AND action = 'chat'"""
    )
    retrieval, answer = (sum(column) / REQUESTS for column in zip(*scores, strict=True))
    print(f"scores: retrieval {retrieval:.2f}, answer {answer:.2f}")
    assert retrieval > 0.75
    assert answer > 0.25
