import os
import subprocess
import sys
import textwrap

import pytest

import tailgate
from tailgate._settings import log as _log
from tailgate.testing import capture
from tests.sdk.sink import Sink


@pytest.fixture(autouse=True)
def clean_sdk(monkeypatch):
    for key in list(os.environ):
        if key.startswith(("OTEL_", "TAILGATE_")):
            monkeypatch.delenv(key)
    _log._warned.clear()
    tailgate.init(enabled=False)
    yield
    tailgate.init(enabled=False)


@pytest.fixture
def spans():
    with capture() as captured:
        yield captured


@pytest.fixture
def sink():
    with Sink() as running:
        yield running
        running.answering.set()
        tailgate.init(enabled=False)


@pytest.fixture
def program(sink, tmp_path):
    """Runs a script in a new process that exports to the sink, and only when flushed."""

    def run(source, code=0, **variables):
        script = tmp_path / "app.py"
        script.write_text("import os, sys, time, tailgate\n" + textwrap.dedent(source))
        settings = {"TAILGATE_ENDPOINT": sink.url, "OTEL_BSP_SCHEDULE_DELAY": "600000"}
        result = subprocess.run(
            [sys.executable, script],
            env={**os.environ, **settings, **variables},
            capture_output=True,
            text=True,
            timeout=50,
        )
        assert result.returncode == code, result.stderr
        return result

    return run


class Clock:
    def __init__(self):
        self.ns = 10**12

    def __call__(self):
        return self.ns

    def advance(self, ms):
        self.ns += round(ms * 1e6)


@pytest.fixture
def clock(monkeypatch):
    """Replaces the SDK's monotonic clock, so that durations can be checked exactly."""
    fake = Clock()
    for name, module in list(sys.modules.items()):
        if name.startswith("tailgate._") and hasattr(module, "perf_counter_ns"):
            monkeypatch.setattr(module, "perf_counter_ns", fake)
    return fake
