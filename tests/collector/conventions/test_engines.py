from itertools import permutations

import pytest

from tailgate_collector.span_table import Kind
from tests.collector.conventions.stacks import (
    CLIENTS,
    ENGINE_STEPS,
    ENGINES,
    attributed,
    genai,
    openinference,
    openllmetry,
    sglang_request,
    tensorrt,
    thread,
    vllm,
)
from tests.support.spans import MS, span


def counts(request):
    return request["model_calls"], request["input_tokens"], request["output_tokens"]


@pytest.mark.parametrize("engine", ENGINES)
def test_an_engines_span_may_be_the_request(engine):
    steps, request = attributed(engine(0))
    assert steps.pop("other", 0) + steps.pop("engine", 0) == 10
    assert steps == {"queue": 20, "prefill": 50, "decode": 120}
    assert request["ttft_ns"] == (70 if engine is tensorrt else 80) * MS
    assert (counts(request), request["time_per_token_ms"]) == ((1, 100, 11), 12)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("client", CLIENTS)
def test_a_long_client_call_around_a_short_engine_span_is_not_prefill(client, engine):
    steps, request = attributed(span("ask", 0, 2000, client(0, 2000, 1800, engine(1700))))
    assert steps == ENGINE_STEPS | {"outside_engine": 1800}
    assert (counts(request), request["ttft_ns"]) == ((1, 100, 11), 1800 * MS)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("through_http", [False, True])
def test_an_engine_beside_its_client_serves_the_same_call(engine, through_http):
    beside = engine(1700)
    if through_http:
        beside = span("POST", 5, 1950, beside, kind=Kind.CLIENT)
    steps, request = attributed(span("ask", 0, 2000, openllmetry(0, 2000, 1800), beside))
    assert steps == {"queue": 20, "prefill": 50, "decode": 120, "outside_engine": 1810}
    assert (counts(request), request["ttft_ns"]) == ((1, 100, 11), 1800 * MS)


def test_parallel_clients_each_find_their_engine():
    outputs = [11, 11, 30, 11]
    clients = [genai(n, 900 + n, 500, output=output) for n, output in enumerate(outputs)]
    engines = [vllm(400 - n, output) for n, output in enumerate(outputs)]
    assert counts(attributed(span("ask", 0, 1000, *clients, *engines))[1]) == (4, 400, 63)


@pytest.mark.parametrize("other", [vllm(600), vllm(100, output=30)], ids=["later", "other tokens"])
def test_an_engine_that_served_something_else_is_a_call_of_its_own(other):
    assert attributed(span("ask", 0, 900, genai(0, 500, 300), other))[1]["model_calls"] == 2


@pytest.mark.parametrize(("outer", "inner"), list(permutations(CLIENTS[:3], 2)))
def test_two_instrumentations_see_one_call_nested_or_side_by_side(outer, inner):
    for calls in (
        [outer(0, 900, 300, inner(1, 899, 300))],
        [outer(0, 900, 300), inner(1, 899, 300)],
    ):
        steps, request = attributed(span("ask", 0, 900, *calls))
        assert (counts(request), steps["prefill"], steps["decode"]) == ((1, 100, 11), 299, 599)


def test_two_instrumentations_and_an_engine_side_by_side():
    spans = openllmetry(0, 900, 390), openinference(1, 899, 390), vllm(300)
    steps, request = attributed(span("ask", 0, 900, *spans))
    assert (counts(request), steps["prefill"], steps["decode"]) == ((1, 100, 11), 50, 120)


def test_equal_calls_in_parallel_stay_two():
    spans = genai(0, 900, 300), genai(1, 899, 300)
    assert counts(attributed(span("ask", 0, 900, *spans))[1]) == (2, 200, 22)


def test_two_calls_in_one_wrapper_stay_two():
    wrapper = genai(0, 900, None, openinference(0, 400, 100), openllmetry(400, 900, 600), output=22)
    steps, request = attributed(span("ask", 0, 900, wrapper))
    assert steps == {"prefill": 300, "decode": 600}
    assert (counts(request), request["ttft_ns"]) == ((2, 200, 22), 600 * MS)


def test_totals_that_agents_and_chains_repeat_count_once():
    totals = {"llm.token_count.prompt": 200, "llm.token_count.completion": 22}
    calls = genai(0, 400, 100), genai(400, 900, 600)
    chain = span("chain", 0, 900, *calls, attributes=totals | {"openinference.span.kind": "CHAIN"})
    agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.usage.output_tokens": 22}
    assert counts(attributed(span("agent", 0, 900, chain, attributes=agent))[1]) == (2, 200, 22)


def test_an_engine_gives_no_first_token_to_a_client_that_does_not_stream():
    steps, request = attributed(span("ask", 0, 900, openinference(0, 900, None, vllm(100))))
    assert (request["ttft_ns"], steps["prefill"]) == (None, 50)


def test_a_chunk_from_before_the_engines_first_token_was_empty():
    assert attributed(genai(0, 900, 20, vllm(100)))[1]["ttft_ns"] == 180 * MS


def test_an_engine_that_embeds_is_no_model_call():
    embed = span("x", 0, 300, vllm(50), attributes={"openinference.span.kind": "EMBEDDING"})
    steps, request = attributed(span("ask", 0, 300, embed))
    assert (steps, counts(request)) == ({"embed": 300}, (0, None, None))


def test_minus_one_is_missing():
    steps, request = attributed(tensorrt(0, time_in_queue=-1))
    assert steps == {"prefill": 70, "decode": 120, "other": 10}
    assert request["phase_source"] == "client"
    steps, request = attributed(tensorrt(0, time_to_first_token=-1, e2e=-1))
    assert (steps, request["ttft_ns"]) == ({"other": 200}, None)


def test_without_stages_sglangs_prefill_includes_its_queue_and_is_an_estimate():
    steps, request = attributed(sglang_request(0, 200))
    assert (steps, request["phase_source"]) == ({"prefill": 80, "decode": 120}, "client")
    assert (request["action"], request["cached_tokens"]) == ("Req {id}", 60)


def test_servers_that_prefill_and_decode_apart_make_one_call():
    stages = span("prefill_waiting", 10, 30), span("prefill_forward", 30, 80)
    prefill = sglang_request(0, 90, thread("Scheduler", 10, 90, *stages), role="prefill", output=1)
    stages = span("decode_transferred", 5, 100), span("decode_forward", 100, 200)
    decode = sglang_request(0, 200, thread("Scheduler", 5, 200, *stages), role="decode", first=100)
    steps, request = attributed(span("ask", 0, 200, prefill, decode))
    assert (steps["queue"], steps["prefill"], steps["decode"]) == (20, 50, 100)
    assert (counts(request), request["ttft_ns"]) == ((1, 100, 11), 100 * MS)
