"""Spans as each stack writes them. A call reads 100 tokens, 60 cached, and writes 11, 4 unseen."""

import json
from datetime import UTC, datetime, timedelta

from tailgate_collector.attribution import attribute
from tailgate_collector.span_table import Kind
from tests.support.spans import MS, span, table


def attributed(root):
    facts = attribute(table(root))
    steps = {step: ns / MS for step, ns in facts.steps.select("step", "critical_ns").rows() if ns}
    return steps, facts.requests.row(0, named=True)


def events(*moments):
    listed = [{"name": name, "time_ns": ms * MS, "attributes": {}} for name, ms in moments]
    return json.dumps(listed, separators=(",", ":"))


def prefixed(prefix, values):
    return {prefix + key: value for key, value in values.items()}


def genai(start, end, first, *children, output=11):
    usage = {"input_tokens": 100, "cache_read.input_tokens": 60, "output_tokens": output}
    attributes = prefixed("gen_ai.usage.", usage | {"reasoning.output_tokens": 4}) | {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "smol",
        "gen_ai.response.time_to_first_chunk": first and (first - start) / 1000,
    }
    return span("chat smol", start, end, *children, attributes=attributes, scope="genai")


def openinference(start, end, first, *children):
    usage = {"prompt": 100, "prompt_details.cache_read": 60, "completion": 11}
    attributes = prefixed("llm.token_count.", usage | {"completion_details.reasoning": 4}) | {
        "openinference.span.kind": "LLM",
        "llm.model_name": "smol",
        "llm.invocation_parameters": json.dumps({"stream": True} if first else {}),
    }
    seen = first and events(("First Token Stream Event", first))
    return span("Chat", start, end, *children, attributes=attributes, events=seen, scope="oi")


def openllmetry(start, end, first, *children, chunks=2, **columns):
    usage = {"prompt_tokens": 100, "cache_read_input_tokens": 60, "completion_tokens": 11}
    attributes = prefixed("gen_ai.usage.", usage | {"reasoning_tokens": 4}) | {
        "llm.request.type": "chat",
        "gen_ai.request.model": "smol",
        "llm.is_streaming": bool(first),
    }
    seen = first and events(*(("llm.content.completion.chunk", first + n) for n in range(chunks)))
    columns |= {"events": seen, "scope": "ol"}
    return span("openai.chat", start, end, *children, attributes=attributes, **columns)


def langfuse(start, end, first, *children, **changed):
    usage = {"input": 40, "input_cached_tokens": 60, "output": 7, "output_reasoning_tokens": 4}
    moment = first and datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=first)
    values = {
        "type": "generation",
        "model.name": "smol",
        "usage_details": json.dumps(usage | {"total": 111}),
        "completion_start_time": moment and json.dumps(moment.isoformat()),
    }
    attributes = prefixed("langfuse.observation.", values | changed)
    return span("generation", start, end, *children, attributes=attributes, scope="langfuse")


def mlflow(start, end, first, *children):
    usage = {"input_tokens": 100, "cache_read_input_tokens": 60, "output_tokens": 11}
    values = {"spanType": "CHAT_MODEL", "llm.model": "smol", "chat.tokenUsage": usage}
    attributes = {f"mlflow.{key}": json.dumps(value) for key, value in values.items()}
    seen = first and events(("mlflow.chunk.item.0", first), ("mlflow.chunk.item.1", end))
    return span("Chat", start, end, *children, attributes=attributes, events=seen, scope="mlflow")


CLIENTS = [genai, openinference, openllmetry, langfuse, mlflow]


def reported(output=11, **latencies_ms):
    seconds = {key: ms if ms == -1 else ms / 1000 for key, ms in latencies_ms.items()}
    usage = {"prompt_tokens": 100, "completion_tokens": output}
    return prefixed("gen_ai.latency.", seconds) | prefixed("gen_ai.usage.", usage)


# Each engine takes 200 ms: 10 of its own, 20 in the queue, 50 of prefill and 120 of decode.


def vllm(start, output=11):
    phases = {"time_in_queue": 20, "time_in_model_prefill": 50, "time_in_model_decode": 120}
    attributes = reported(output, time_to_first_token=80, e2e=200, **phases)
    return span("llm_request", start, start + 200, attributes=attributes, kind=Kind.SERVER)


def tensorrt(start, **changed):
    latencies = {"time_in_queue": 20, "time_to_first_token": 70, "e2e": 190} | changed
    return span("llm_request", start, start + 200, attributes=reported(**latencies))


def thread(label, start, end, *stages):
    name = f"{label} [TP 0] (host:5f3a9c01 | pid:{4000 + start})"
    return span(name, start, end, *stages, attributes={"thread_label": label})


def sglang_request(start, end, *threads, role="", output=11, first=80):
    attributes = reported(output, time_to_first_token=first, e2e=end - start)
    attributes |= reported(output, time_in_model_prefill=first - 10, time_in_model_decode=120)
    attributes |= {"module": "sglang::request", "gen_ai.usage.cached_tokens": 60}
    attributes |= {"bootstrap_room": "0x7b"} if role else {}
    return span(f"{role} Req 9c01d2e4", start, end, *threads, attributes=attributes)


def sglang(start):
    def stage(name, begins, ends, *inner):
        return span(name, start + begins, start + ends, *inner)

    stages = [
        stage("prefill_waiting", 10, 30),
        stage("prefill_forward", 30, 80),
        stage("decode_forward", 80, 200, stage("decode_loop", 80, 90)),
    ]
    scheduler = thread("Scheduler", start + 10, start + 200, *stages)
    return sglang_request(start, start + 200, thread("Tokenizer", start, start + 200), scheduler)


ENGINES = [vllm, tensorrt, sglang]
ENGINE_STEPS = {"engine": 10, "queue": 20, "prefill": 50, "decode": 120}
