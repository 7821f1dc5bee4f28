"""LiteLLM, whose operations are the names of its functions."""

from tailgate import attributes as names
from tailgate_collector.conventions.signals import Convention, lookup, text, true_when

_CALLS = "completion|text_completion|responses|anthropic_messages|generate_content(_stream)?"
_WORK = {"embedding": "embed", "aembedding": "embed", "rerank": "rerank", "arerank": "rerank"}
_function = text(names.OPERATION, "llm.request.type")

CONVENTION: Convention = {
    "work": lookup(_function, _WORK),
    "model_call": true_when(_function.str.contains(f"^a?({_CALLS})$")),
}
