"""From the real clients, through a real collector, to SQL."""

import pytest

import tailgate
from tests.sdk.clients import PROMPT, ask, wrapped
from tests.sdk.model_server import ModelServer
from tests.support.processes import eventually

# An action's API, model, and the phases that its server reports.
CASES = {
    "openai": ("chat", "m", None),
    "responses": ("responses", "m", None),
    "anthropic": ("messages", "m", None),
    "llama": ("chat", "llama.cpp", {"prefill": 20}),
    "vllm": ("chat", "vllm", {"queue": 10, "prefill": 20}),
    "groq": ("groq", "m", {"queue": 10, "prefill": 20}),
    "ollama": ("ollama", "m", {"model_load": 5, "prefill": 20}),
}


@pytest.mark.slow
def test_phases_retries_and_tokens_reach_sql(server):
    tailgate.init(endpoint=server.otlp_http_url)
    with ModelServer() as model:
        model.pause_s = 0.04
        embedder = wrapped("chat", model)
        for action, (api, name, _) in CASES.items():
            client = wrapped(api, model)
            with tailgate.action(action):
                embedder.embeddings.create(model="e", input=PROMPT)
                model.refusals = [] if api == "ollama" else [429]
                list(ask(api, client, model=name, stream=True))
    assert tailgate.flush(30)
    eventually(lambda: len(server.sql("FROM requests")) == len(CASES))

    for action, (api, _, reported) in CASES.items():
        where = f"WHERE action = '{action}'"
        steps = dict(server.sql(f"SELECT step, critical_ms FROM request_steps {where}"))
        ((ttft_ms, duration_ms, *facts),) = server.sql(
            "SELECT ttft_ms, duration_ms, input_tokens, output_tokens, phase_source "
            f"FROM requests {where}"
        )
        assert facts == [100, 10, "response" if reported else "client"], action
        assert steps["embed"] >= 160
        assert steps["embed"] + steps.get("retry_wait", 0) + 80 <= ttft_ms < duration_ms
        if api != "ollama":
            assert steps["retry"] > 0 and steps["retry_wait"] >= 29, action
        if reported:
            assert {step: steps[step] for step in reported} == pytest.approx(reported)
            assert steps["reasoning"] + steps.get("decode", 0) == pytest.approx(30)
            assert steps["outside_engine"] >= 160 - 30 - sum(reported.values())
        else:
            assert steps["prefill"] >= 40 and steps["reasoning"] > 0 and steps["decode"] > 0, action
            assert not steps.keys() & {"queue", "outside_engine", "model_load"}
    assert sorted(server.sql("SELECT DISTINCT source FROM phases")) == [("client",), ("response",)]
