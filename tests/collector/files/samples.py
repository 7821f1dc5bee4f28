"""Made-up records in the shapes of Zipkin, Tempo, Langfuse, llmperf and vLLM."""

import base64
import json

from tests.collector.files.files import EXPORTS


def zipkin(span_id, parent=None, service="front", start=1000, duration=100, **fields):
    span = {"traceId": "abc", "id": span_id, "parentId": parent, "name": f"{service} {span_id}"}
    span |= {"timestamp": start, "duration": duration, "localEndpoint": {"serviceName": service}}
    return {key: value for key, value in (span | fields).items() if value is not None}


def zipkin_call():
    return [
        zipkin("1", kind="SERVER"),
        zipkin("2", "1", start=1010, duration=80, kind="CLIENT"),
        zipkin("2", "1", "back", 1020, 60, kind="SERVER", shared=True),
        zipkin("3", "2", "back", 1030, 40, tags={"error": "", "http.status_code": "500"}),
        zipkin("4", "2", start=1011, duration=5),
    ]


def tempo_batch(count=2, scopes="scopeSpans"):
    spans = [
        {
            "traceId": base64.b64encode((7).to_bytes(16)).decode(),
            "spanId": base64.b64encode(number.to_bytes(8)).decode(),
            "name": "work",
            "kind": "SPAN_KIND_CLIENT",
            "startTimeUnixNano": "1000",
            "endTimeUnixNano": "3000",
        }
        for number in range(1, count + 1)
    ]
    service = {"key": "service.name", "value": {"stringValue": "rag"}}
    return {"resource": {"attributes": [service]}, scopes: [{"spans": spans}]}


def observation(own, parent=None, start="01.000", end="03.000", **fields):
    return {
        "id": own,
        "traceId": "ab",
        "parentObservationId": parent,
        "type": "SPAN",
        "name": "answer",
        "startTime": f"2025-01-01T00:00:{start}Z",
        "endTime": end and f"2025-01-01T00:00:{end}Z",
        **fields,
    }


def langfuse_trace(*observations):
    observations = observations or (
        observation("1"),
        observation(
            "2",
            "1",
            "01.500",
            type="GENERATION",
            model="small",
            input="a secret",
            completionStartTime="2025-01-01T00:00:01.750Z",
            usageDetails={"input": 10, "input_cache_read": 30, "output": 5, "total": 45},
        ),
    )
    trace = {"id": "ab", "timestamp": "2025-01-01T00:00:01Z", "name": "answer", "release": "v1"}
    return trace | {"observations": list(observations)}


def llmperf(seconds=2.5, ttft=0.5, code=None):
    return {
        "error_code": code,
        "error_msg": "",
        "inter_token_latency_s": seconds / 101,
        "ttft_s": ttft,
        "end_to_end_latency_s": seconds,
        "number_output_tokens": 101 if ttft else 1,
        "number_input_tokens": 550,
    }


def vllm_bench():
    return {
        "backend": "openai-chat",
        "model_id": "small",
        "completed": 1,
        "request_throughput": 1.5,
        "input_lens": [20, 21, 22],
        "output_lens": [3, 0, 0],
        "ttfts": [0.25, 0.0, 0.0],
        "itls": [[0.125, 0.5], [], []],
        "errors": ["", "Bad Gateway", ""],
    }


def exported():
    """The JSON among the files that other tools wrote."""
    names = ("phoenix-api.json", "phoenix-otlp.json", "phoenix-records.jsonl", "langsmith.jsonl")
    return {
        name: [json.loads(line) for line in (EXPORTS / name).read_text().splitlines()]
        for name in (*names, "guidellm.json", "aiperf-run/profile_export.jsonl")
    }


def every_format():
    trace = langfuse_trace()
    return {
        "zipkin": zipkin_call(),
        "tempo": {"trace": {"resourceSpans": [tempo_batch()]}, "status": "PARTIAL"},
        "langfuse": {"trace": trace, "observations": trace["observations"]},
        "llmperf": [llmperf(), llmperf(0, 0, 429), llmperf(3.5)],
        "vllm": vllm_bench(),
    }
