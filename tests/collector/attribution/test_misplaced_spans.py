"""Spans that hang in the wrong place, or end too soon, because of how a framework is traced."""

import json

from tailgate_collector.attribution import attribute
from tailgate_collector.span_table import Kind
from tests.support.spans import MS, span, table

CHAT = {"gen_ai.operation.name": "chat", "gen_ai.usage.output_tokens": 41}
INPUT = "gen_ai.usage.input_tokens"
STREAMED = CHAT | {"gen_ai.response.time_to_first_chunk": 0.2}


def seen(*children):
    facts = attribute(table(span("ask", 0, 1000, *children)))
    steps = {step: ns / MS for step, ns in facts.steps.select("step", "critical_ns").rows() if ns}
    return steps, facts.requests.row(0, named=True)


def run(kind, name, *times_and_children):
    return span(name, *times_and_children, attributes={"langsmith.span.kind": kind})


def post(start, end):
    return span("POST", start, end, attributes={"http.status_code": 200}, kind=Kind.CLIENT.value)


def test_what_a_chain_s_steps_call_is_charged_inside_them():
    graph = run("chain", "graph", 0, 1000, run("retriever", "manual", 0, 400))
    embedding = span("vectors", 10, 110, attributes={"gen_ai.operation.name": "embeddings"})
    call = span("chat", 450, 950, attributes=STREAMED)
    steps, _ = seen(graph, embedding, span("SELECT", 120, 390), call)
    assert steps == {"embed": 100, "ann_search": 300, "prefill": 200, "decode": 300, "graph": 100}


def test_a_span_stays_beside_the_chain_if_two_branches_could_hold_it():
    branches = run("tool", "weather", 0, 1000), run("tool", "maps", 0, 700)
    assert seen(run("chain", "graph", 0, 1000, *branches), post(10, 690))[0] == {"weather": 1000}


def test_a_call_s_http_request_is_that_call():
    assert seen(span("chat", 0, 1000, post(5, 995), attributes=CHAT))[0] == {"chat": 1000}
    assert seen(run("llm", "model", 0, 1000), post(5, 995))[0] == {"model": 1000}


def test_a_parser_that_reads_a_stream_does_not_take_the_model_s_time():
    call = span("chat", 300, 990, attributes=STREAMED)
    steps, _ = seen(span("ann_search", 0, 300), call, span("parser", 500, 1000))
    assert steps == {"ann_search": 300, "prefill": 200, "decode": 490, "parser": 10}


def test_a_call_s_second_span_is_inside_the_first_on_the_critical_path():
    first = span("model", 0, 1000, attributes=CHAT | {INPUT: 9}, scope="framework")
    second = span("chat", 5, 995, attributes=STREAMED | {INPUT: 9}, scope="client")
    spans = attribute(table(span("ask", 0, 1000, span("node", 0, 1000, first), second))).spans
    found = {row["name"]: row for row in spans.to_dicts()}
    assert found["chat"]["adopter_id"] == found["model"]["span_id"]


def test_a_tool_beside_the_stream_that_waits_for_it_keeps_its_time():
    stream = {"ai.operationId": "ai.streamText.doStream", "ai.response.msToFirstChunk": 100}
    tool = span("weather", 300, 598, attributes={"ai.operationId": "ai.toolCall"})
    calls = span("first", 0, 600, attributes=stream), span("second", 600, 1000, attributes=stream)
    assert seen(*calls, tool)[0] == {"prefill": 200, "decode": 502, "weather": 298}


def llamaindex(name, *times_and_children, chunk_ms=None):
    event = {"name": "First Token Stream Event", "time_ns": (chunk_ms or 0) * MS}
    return span(
        name,
        *times_and_children,
        attributes={"openinference.span.kind": "LLM", "llm.model_name": "small"},
        scope="openinference.instrumentation.llama_index",
        events=json.dumps([event]) if chunk_ms else None,
    )


def test_a_span_that_ended_as_its_stream_opened_still_gives_the_first_token():
    opened = llamaindex("OpenAI.stream", 10, 12, llamaindex("OpenAI.chat", 10, 12, chunk_ms=310))
    steps, request = seen(llamaindex("OpenAI._prepare_chat_with_tools", 0, 10), opened)
    assert (request["model_calls"], request["ttft_ns"]) == (1, 310 * MS)
    assert (steps["prefill"], steps["other"]) == (300, 690)
    assert request["time_per_token_ms"] is None
