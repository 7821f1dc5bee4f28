"""LiteLLM, whose operations are the names of its functions."""

import polars as pl

from tailgate import attributes as names
from tailgate_collector.conventions.signals import Convention, lookup, text, true_when
from tailgate_collector.span_table import Kind

_CALLS = "completion|text_completion|responses|anthropic_messages|generate_content(_stream)?"
_WORK = {"embedding": "embed", "aembedding": "embed", "rerank": "rerank", "arerank": "rerank"}
_function = text(names.OPERATION, "llm.request.type")

# By default a call under another span has no span of its own, except this one with its bodies.
_bodies = pl.when(pl.col("name") == "raw_gen_ai_request").then("attributes")
_is_foreign = pl.col("scope").str.contains("^$|litellm").not_() & (
    pl.col("name") != "litellm_request"
)

CONVENTION: Convention = {
    "work": lookup(_function, _WORK),
    "model_call": true_when(_function.str.contains(f"^a?({_CALLS})$")),
    "describes_child": true_when(
        text("hidden_params").is_not_null() & (_is_foreign | (pl.col("kind") == Kind.SERVER.value))
    ),
}
BODIES: Convention = {
    "default_step": pl.when(_bodies.is_not_null()).then(pl.lit("litellm_request")),
    "work": pl.when(_bodies.str.contains(r"""\.data":\s*"\[\{[^"]{0,40}'embedding'""")).then(
        pl.lit("embed")
    ),
    "model_call": true_when(_bodies.str.contains(r'"llm\.\w+\.(?:messages|contents)":')),
}
