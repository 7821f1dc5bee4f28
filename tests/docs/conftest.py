import json
import logging
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import openai
import pytest

import tailgate
from tailgate.testing import capture
from tests.docs.application import assumed_names
from tests.sdk.model_server import ModelServer
from tests.sdk.sink import Sink

# In milliseconds. Release v2's search is 100 ms slower.
STEPS = {"v1": {"ann_search": 100, "decode": 500}, "v2": {"ann_search": 200, "decode": 500}}
REQUESTS = 200  # of each release


def simulated_trace(number, release, start_ns):
    def span(index, name, start, end):
        return {
            "traceId": f"{number:032x}",
            "spanId": f"{number:014x}{index:02x}",
            "parentSpanId": f"{number:014x}00" if index else "",
            "name": name,
            "startTimeUnixNano": start,
            "endTimeUnixNano": end,
        }

    spans, now = [], start_ns
    for index, (step, ms) in enumerate(STEPS[release].items(), 1):
        spans.append(span(index, step, now, now + ms * 10**6))
        now += ms * 10**6
    spans.append(span(0, "chat", start_ns, now))
    resource = [
        {"key": "service.version", "value": {"stringValue": release}},
        {"key": "tailgate.simulated", "value": {"boolValue": True}},
    ]
    return {"resource": {"attributes": resource}, "scopeSpans": [{"spans": spans}]}


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    """A folder with a budgets file, and a store of two releases' simulated requests."""
    folder = tmp_path_factory.mktemp("project")
    began = time.time_ns() - 3600 * 10**9
    releases = [release for release in STEPS for _ in range(REQUESTS)]
    traces = [
        simulated_trace(number, release, began + number * 10**9)
        for number, release in enumerate(releases, 1)
    ]
    (folder / "traces.json").write_text(json.dumps({"resourceSpans": traces}))
    (folder / "budgets.toml").write_text('[actions.chat]\np95 = "1.2s"\n')
    command = shutil.which("tailgate", path=Path(sys.executable).parent)
    arguments = ["import", "traces.json", "--db", "tailgate.duckdb"]
    subprocess.run([command, *arguments], cwd=folder, check=True, timeout=120)
    return folder


@pytest.fixture
def model_server():
    with ModelServer() as server:
        yield server


@pytest.fixture(autouse=True)
def environment(project, model_server, monkeypatch):
    """Points the defaults that examples rely on at this test's own folder and servers."""
    for key in list(os.environ):
        if key.startswith(("OTEL_", "TAILGATE_", "OPENAI_")):
            monkeypatch.delenv(key)
    monkeypatch.chdir(project)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{model_server.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    with Sink() as sink:
        monkeypatch.setenv("TAILGATE_ENDPOINT", sink.url)
        tailgate.init()
        yield
        tailgate.init(enabled=False)


@pytest.fixture
def spans():
    with capture() as captured:
        yield captured


@pytest.fixture
async def run(environment, caplog):
    """`await run(block)` executes it, and returns the names that it has afterwards."""
    used = []
    with ThreadPoolExecutor(1) as pool:

        async def execute(block):
            used.append(names := assumed_names(block, client, pool))
            await block.run(names)
            # The SDK logs a bad argument, where other libraries would raise.
            assert [r.getMessage() for r in caplog.records if is_sdk_warning(r)] == []
            return SimpleNamespace(**names)

        async with openai.AsyncOpenAI() as client:
            yield execute
            for names in used:
                await names["client"].close()  # the example may have made its own


def is_sdk_warning(record):
    return record.name.startswith("tailgate") and record.levelno >= logging.WARNING
