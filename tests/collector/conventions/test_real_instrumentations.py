"""The real OpenAI instrumentations, through a real collector, to SQL."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.sdk.model_server import ModelServer
from tests.support.processes import environment, eventually

APP = Path(__file__).with_name("instrumented_app.py")


@pytest.mark.parametrize("stacks", ["openinference", "openllmetry", "openinference openllmetry"])
@pytest.mark.slow
def test_steps_phases_and_tokens_reach_sql(server, stacks):
    with ModelServer() as model:
        model.pause_s = 0.02
        command = [sys.executable, APP, server.otlp_http_url, model.url, *stacks.split()]
        subprocess.run(command, check=True, timeout=120, env=environment())
    eventually(lambda: len(server.sql("FROM requests")) == 2)
    assert server.sql(
        "SELECT action, model_calls, input_tokens, cached_tokens, output_tokens, phase_source, "
        "ttft_ms BETWEEN 80 AND duration_ms, model IS NOT NULL FROM requests ORDER BY action"
    ) == [
        ("streamed", 1, 100, 60, 10, "client", True, True),
        ("whole", 1, 100, 60, 10, None, None, True),
    ]
    steps = dict(server.sql("SELECT step, critical_ms FROM request_steps WHERE action <> 'whole'"))
    assert steps["embed"] >= 80 and steps["prefill"] > 0 and steps["decode"] > 0
    assert sorted(server.sql("SELECT step FROM phases")) == [("decode",), ("prefill",)]
