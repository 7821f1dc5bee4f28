"""Simulated requests as OTLP JSON. The release v2 has a slower `ann_search` than v1."""

import random

START_S = 1_736_150_400  # 2025-01-06 08:00 UTC
_VALUE_KEYS = {bool: "boolValue", int: "intValue", float: "doubleValue", str: "stringValue"}


def attributes(values):
    return [{"key": k, "value": {_VALUE_KEYS[type(v)]: v}} for k, v in values.items()]


def span(trace, number, name, start_ms, ms, values, failed=False):
    """Span 0 of a trace is its root, and the parent of the others."""
    start_ns = START_S * 10**9 + round(start_ms * 1000) * 1000
    return {
        "traceId": f"{trace:032x}",
        "spanId": f"{trace * 16 + number:016x}",
        "parentSpanId": f"{trace * 16:016x}" if number else "",
        "name": name,
        "kind": 1 if number else 2,
        "startTimeUnixNano": start_ns,
        "endTimeUnixNano": start_ns + round(ms * 1000) * 1000,
        "attributes": attributes(values),
        "status": {"code": 2 if failed else 0},
    }


def chat(trace, at_ms, search_ms):
    rng = random.Random(trace)
    hit, large, tokens = rng.random() < 0.2, rng.random() < 0.5, rng.randint(20, 50)
    prefill_ms, per_token_ms = rng.uniform(80, 160), rng.uniform(7, 9) if large else 5.0
    model_ms = prefill_ms + (tokens - 1) * per_token_ms
    model = {
        "tailgate.llm": True,
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "simulated-large" if large else "simulated-small",
        "gen_ai.request.stream": True,
        "gen_ai.usage.input_tokens": round(prefill_ms * 5),
        "gen_ai.usage.cache_read.input_tokens": 50,
        "gen_ai.usage.output_tokens": tokens,
        "tailgate.llm.first_token_ms": prefill_ms,
        "tailgate.llm.last_token_ms": model_ms,
        "tailgate.llm.time_per_token_ms": per_token_ms,
    }
    stall_ms = 300 if rng.random() < 0.02 else 0
    steps = [
        ("auth", rng.uniform(4, 9), {"tailgate.step": "auth", "tailgate.budget": "budget=20"}),
        ("cache", rng.uniform(1, 3), {"tailgate.step": "cache", "cache.hit": hit}),
        ("SELECT embeddings", 5 if hit else search_ms * rng.uniform(0.6, 1.4) + stall_ms, {}),
        ("queue", rng.uniform(0, 2), {"tailgate.step": "queue", "tailgate.queue.depth": 0}),
        ("chat model", model_ms, model),
    ]
    elapsed_ms = 1.0
    for number, (name, ms, values) in enumerate(steps, 1):
        yield span(trace, number, name, at_ms + elapsed_ms, ms, values)
        elapsed_ms += ms
    own = {
        "tailgate.action": "chat",
        "tailgate.first_token_ms": elapsed_ms - model_ms + prefill_ms,
        "tailgate.score.groundedness": round(rng.uniform(0.7, 0.9) + 0.08 * large, 2),
        "tailgate.escalated": rng.random() < 0.1,
        "faas.coldstart": trace % 1000 == 1,
        "tenant": "large" if large else "small",
    }
    yield span(trace, 0, "chat", at_ms, elapsed_ms + 1, own, failed=trace % 100 == 50)


def search(trace, at_ms):
    ms = random.Random(trace).uniform(40, 120)
    yield span(trace, 1, "rerank", at_ms + 2, ms, {"tailgate.step": "rerank"})
    yield span(trace, 0, "search", at_ms, ms + 5, {"tailgate.action": "search"})


def export(release, spans):
    resource = {
        "service.name": "simulated-rag",
        "service.version": release,
        "deployment.environment.name": "production",
        "cloud.region": "nowhere-1",
        "tailgate.simulated": True,
    }
    scope = {"scope": {"name": "simulation"}, "spans": list(spans)}
    sender = {"resource": {"attributes": attributes(resource)}, "scopeSpans": [scope]}
    return {"resourceSpans": [sender]}


def release(name, hour, search_ms):
    """An hour of traffic: 240 chats and 120 searches."""
    spans = []
    for number in range(1, 361):
        trace, at_ms = hour * 1000 + number, hour * 3_600_000 + number * 9_900
        spans += chat(trace, at_ms, search_ms) if number % 3 else search(trace, at_ms)
    return export(name, spans)
