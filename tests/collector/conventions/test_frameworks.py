import json

import pytest

from tailgate_collector.attribution import attribute
from tailgate_collector.span_table import Status
from tests.support.spans import MS, span, table

OPERATION = "gen_ai.operation.name"
FIRST_CHUNK = "gen_ai.response.time_to_first_chunk"


def seen(attributes):
    facts = attribute(table(span("ask", 0, 1000, span("inner", 10, 1000, attributes=attributes))))
    return set(facts.steps["step"]) - {"other"}, facts.requests.row(0, named=True)


def test_vercel_s_first_chunk():
    _, request = seen(
        {"ai.operationId": "ai.streamText.doStream", "ai.response.msToFirstChunk": 250}
    )
    assert (request["model_calls"], request["ttft_ns"]) == (1, 260 * MS)
    assert seen({"ai.operationId": "ai.streamText"})[1]["model_calls"] == 0


def test_litellm_s_function_names():
    assert seen({OPERATION: "acompletion"})[1]["model_calls"] == 1
    assert seen({OPERATION: "aembedding"})[0] == {"embed"}


def test_langsmith_s_retriever_is_no_embedding():
    assert seen({"langsmith.span.kind": "retriever", OPERATION: "embeddings"})[0] == {"ann_search"}


@pytest.mark.parametrize(
    "attributes",
    [
        {"spring.ai.kind": "vector_store", "db.system": "pg_vector"},
        {"spring.ai.kind": "vector_store", "db.system": "redis"},
        {OPERATION: "vector_db_retrieve", "traceloop.span.kind": "task"},
        *({"db.system": name} for name in ("Pinecone", "Qdrant", "chroma", "milvus", "weaviate")),
        *({"db.system": name} for name in ("lancedb", "marqo")),
    ],
)
def test_spring_ai_s_and_openllmetry_s_vector_stores(attributes):
    assert seen(attributes)[0] == {"ann_search"}


def test_spring_ai_s_embedding_and_its_tool_inside_a_stream():
    assert seen({OPERATION: "embedding", "gen_ai.system": "openai"})[0] == {"embed"}
    tool = span("weather", 300, 900, attributes={"spring.ai.kind": "tool_call"})
    timed = {OPERATION: "chat", FIRST_CHUNK: 0.2}
    steps = attribute(table(span("chat", 0, 1000, tool, attributes=timed))).steps
    assert dict(steps.select("step", "critical_ns").rows())["decode"] == 200 * MS


@pytest.mark.parametrize(
    "attributes",
    [
        {"ai.usage.cachedInputTokens": 64, "ai.usage.reasoningTokens": 9},
        {"gen_ai.usage.cache_read.input_tokens": 64, "gen_ai.usage.details.reasoning_tokens": 9},
        {
            "langsmith.span.kind": "llm",
            "langsmith.metadata.usage_metadata": '{"input_token_details":{"cache_read":64},'
            '"output_token_details":{"reasoning":9}}',
        },
    ],
)
def test_cached_and_reasoning_tokens(attributes):
    request = seen(attributes)[1]
    assert (request["cached_tokens"], request["reasoning_tokens"]) == (64, 9)


@pytest.mark.parametrize(
    ("attributes", "empty"),
    [
        ({FIRST_CHUNK: 0.3}, False),
        ({FIRST_CHUNK: 0.02}, True),
        ({FIRST_CHUNK: 0.02, "gen_ai.usage.output_tokens": 200}, False),
        ({FIRST_CHUNK: 0.02, "gen_ai.usage.output_tokens": 2}, False),
        ({FIRST_CHUNK: 0.3, "openai.api.type": "responses"}, True),
        ({"ai.response.msToFirstChunk": 300, "ai.model.provider": "openai.responses"}, True),
        ({"ai.response.msToFirstChunk": 300, "ai.model.provider": "openai.chat"}, False),
    ],
)
def test_a_first_chunk_that_cannot_be_text_is_marked(attributes, empty):
    request = seen({OPERATION: "chat", "gen_ai.usage.output_tokens": 20} | attributes)[1]
    assert request["ttft_is_first_byte"] == empty


@pytest.mark.parametrize(("message", "failed"), [("GraphInterrupt(())", False), ("Oops()", True)])
def test_langsmith_names_an_exception_in_its_message(message, failed):
    details = {"exception.type": "Exception", "exception.message": message}
    events = json.dumps([{"name": "exception", "time_ns": 0, "attributes": details}])
    kind = {"langsmith.span.kind": "tool"}
    root = span("refund", 0, 10, attributes=kind, events=events, status=Status.ERROR.value)
    assert attribute(table(root)).spans["failed"].item() == failed


@pytest.mark.parametrize(("function", "tokens"), [("embedding", None), ("acompletion", 8)])
def test_litellm_s_attributes_on_its_caller_s_span(function, tokens):
    written = {"llm.request.type": function, "hidden_params": "{}", "gen_ai.usage.input_tokens": 8}
    vectors = {"llm.openai.data": "[{'embedding': [0.5], 'index': 0}]"}
    calls = (
        span("raw_gen_ai_request", 100, 300, attributes=vectors),
        span("raw_gen_ai_request", 300, 900, attributes={"llm.openai.messages": "[]"}),
    )
    facts = attribute(table(span("ask", 0, 1000, *calls, attributes=written, scope="shop")))
    steps = {step: ns / MS for step, ns in facts.steps.select("step", "critical_ns").rows()}
    assert steps == {"other": 200, "embed": 200, "litellm_request": 600}
    assert facts.requests.select("model_calls", "input_tokens").row(0) == (1, tokens)


def test_langfuse_s_top_is_a_request_though_its_web_span_is_never_sent():
    top = span("answer", 0, 10, attributes={"langfuse.internal.is_app_root": True}, parent_id=2**40)
    assert attribute(table(top)).requests["action"].to_list() == ["answer"]
