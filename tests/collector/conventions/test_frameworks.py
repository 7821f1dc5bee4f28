from tailgate_collector.attribution import attribute
from tests.support.spans import MS, span, table

OPERATION = "gen_ai.operation.name"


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
