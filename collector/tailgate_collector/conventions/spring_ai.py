"""Spring AI, whose vector stores are named for their database, such as `pg_vector` or `redis`."""

from tailgate_collector.conventions.signals import Convention, lookup, text, true_when

_kind = text("spring.ai.kind")

CONVENTION: Convention = {
    "work": lookup(_kind, {"vector_store": "ann_search"}),
    "tool": true_when(_kind == "tool_call"),
}
