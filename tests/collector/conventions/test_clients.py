import json

import pytest

from tailgate_collector.attribution import attribute
from tailgate_collector.conventions import with_signals
from tests.collector.conventions.stacks import (
    CLIENTS,
    ENGINES,
    attributed,
    events,
    langfuse,
    mlflow,
    openllmetry,
)
from tests.support.spans import MS, rows, span, table

TOKENS = ("input_tokens", "cached_tokens", "output_tokens", "reasoning_tokens")


@pytest.mark.parametrize("client", CLIENTS)
def test_a_stream_gives_phases_tokens_model_and_first_token(client):
    steps, request = attributed(span("ask", 0, 1000, client(100, 900, 300)))
    assert steps == {"other": 200, "prefill": 200, "decode": 600}
    assert [request[name] for name in TOKENS] == [100, 60, 11, None if client is mlflow else 4]
    assert (request["model"], request["phase_source"]) == ("smol", "client")
    assert (request["ttft_ns"], request["time_per_token_ms"]) == (300 * MS, 60)


@pytest.mark.parametrize("client", CLIENTS)
def test_a_call_that_is_the_request_has_phases_only_if_it_streams(client):
    assert attributed(client(0, 900, 300))[0] == {"prefill": 300, "decode": 600}
    steps, request = attributed(client(0, 900, None))
    assert (steps, request["ttft_ns"], request["model_calls"]) == ({"llm": 900}, None, 1)


@pytest.mark.parametrize(
    ("key", "value", "step"),
    [
        ("gen_ai.operation.name", "embeddings", "embed"),
        ("openinference.span.kind", "EMBEDDING", "embed"),
        ("openinference.span.kind", "RETRIEVER", "ann_search"),
        ("openinference.span.kind", "RERANKER", "rerank"),
        ("llm.request.type", "embedding", "embed"),
        ("llm.request.type", "rerank", "rerank"),
        ("langfuse.observation.type", "retriever", "ann_search"),
        ("mlflow.spanType", '"RETRIEVER"', "ann_search"),
        ("mlflow.spanType", "RERANKER", "rerank"),
    ],
)
def test_kinds_of_work_are_steps_and_no_calls(key, value, step):
    old = {"gen_ai.system": "openai", "gen_ai.request.model": "e", "gen_ai.usage.prompt_tokens": 7}
    steps, request = attributed(span("ask", 0, 9, span("x", 0, 9, attributes=old | {key: value})))
    assert (steps, request["model_calls"], request["input_tokens"]) == ({step: 9}, 0, None)


def test_a_call_is_known_by_the_old_names_alone():
    old = {"gen_ai.system": "openai", "gen_ai.request.model": "m", "gen_ai.usage.prompt_tokens": 7}
    _, request = attributed(span("x", 0, 9, attributes=old))
    assert (request["model_calls"], request["model"], request["input_tokens"]) == (1, "m", 7)


def test_a_first_chunk_that_may_have_been_dropped_gives_no_first_token():
    numbered = mlflow(0, 900, 300)
    numbered.columns["events"] = events(("mlflow.chunk.item.72", 500))
    for call in (
        openllmetry(0, 900, 500, dropped_events=72),
        openllmetry(0, 900, 500, chunks=128),
        numbered,
    ):
        steps, request = attributed(call)
        assert (steps, request["ttft_ns"], request["output_tokens"]) == ({"llm": 900}, None, 11)


@pytest.mark.parametrize(
    ("written", "ttft_ns"),
    [
        ("1970-01-01T00:00:00.300Z", 300 * MS),
        ('"1970-01-01T00:00:00.300000Z"', 300 * MS),
        ('"1970-01-01T02:00:00.3+02:00"', 300 * MS),
        ("1970-01-01 00:00:00.300", 300 * MS),
        ("1970-01-01T00:00:01Z", 1000 * MS),
        ("1970-01-01T02:00:00.300", None),
        ("9999-01-01T00:00:00Z", None),
        ("null", None),
    ],
)
def test_langfuses_first_token_is_read_bare_or_quoted(written, ttft_ns):
    call = langfuse(0, 2000, None, completion_start_time=written)
    assert attributed(call)[1]["ttft_ns"] == ttft_ns


@pytest.mark.parametrize(
    "usage",
    [
        {"input": 100, "output": 11, "input_cached_tokens": 60, "total": 111},
        {"input": 30, "output": 11, "cache_read_input_tokens": 60, "input_cache_creation": 10},
        {"prompt_tokens": 100, "completion_tokens": 11, "details": {"cached_tokens": 60}},
        {"input_tokens": 100, "output_tokens": 11, "details": {"cached_tokens": 60}},
    ],
)
def test_langfuses_usage_is_read_in_every_shape(usage):
    _, request = attributed(langfuse(0, 9, None, usage_details=json.dumps(usage)))
    assert [request[name] for name in TOKENS] == [100, 60, 11, None]


def test_release_and_environment_may_be_on_any_span_but_the_resource_wins():
    labels = {"langfuse.release": "r7", "langfuse.environment": "prod"}
    root = span("ask", 0, 9, span("x", 1, 2, attributes=labels))
    traces = rows(root), rows(root, at_ms=1, resource={"service.version": "v1"})
    found = attribute(table(*traces, rows(span("ask", 0, 9), at_ms=2))).requests
    assert found["release", "environment"].rows() == [("r7", "prod"), ("v1", "prod"), (None, None)]


def test_what_a_span_says_does_not_depend_on_its_batch():
    calls = [client(0, 900, first) for client in CLIENTS for first in (300, None)]
    chunk = events(("llm.content.completion.chunk", 1), ("First Token Stream Event", 1))
    plain = span("Scheduler (host:a | pid:1)", 0, 9, events=chunk)
    spans = table(*calls, *(engine(0) for engine in ENGINES), plain)
    together = with_signals(spans)
    for row in range(len(spans)):
        assert with_signals(spans[row]).row(0, named=True) == together.row(row, named=True)
