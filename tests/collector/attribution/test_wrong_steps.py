"""Shapes of trace that real frameworks make, and that invite a wrong breakdown."""

import pytest

from tailgate_collector.attribution import attribute
from tailgate_collector.span_table import Kind, Status
from tests.support.spans import MS, rows, span, table

CLIENT, SERVER = Kind.CLIENT.value, Kind.SERVER.value
CHAT = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "small"}
TOKENS = {"gen_ai.usage.input_tokens": 200, "gen_ai.usage.output_tokens": 41}
STREAMED = CHAT | TOKENS | {"gen_ai.response.time_to_first_chunk": 0.2}
TOOL = {"gen_ai.operation.name": "execute_tool"}


def seen(root, column="critical_ns"):
    facts = attribute(table(root))
    steps = {step: ns / MS for step, ns in facts.steps.select("step", column).rows() if ns}
    return steps, facts.requests.row(0, named=True)


def actions(*traces, complete=True):
    return attribute(table(*traces), complete=complete).requests["action"].to_list()


@pytest.mark.parametrize("event", [{"asgi.event.type": "http.disconnect"}, {}])
def test_a_wait_for_a_disconnect_takes_no_time(event):
    root = span(
        "POST /ask",
        0,
        800,
        span("POST /ask http receive", 0, 20, attributes={"asgi.event.type": "http.request"}),
        span("POST /ask http receive", 25, 800, attributes=event),
        span("ann_search", 30, 90),
        span("chat", 200, 790, attributes=CHAT),
        span("POST /ask http send", 788, 789),
    )
    expected = {"POST /ask http receive": 20, "ann_search": 60, "chat": 590, "other": 130}
    assert seen(root)[0] == expected
    assert seen(root, "wall_ns")[0]["POST /ask http receive"] == 20


@pytest.mark.parametrize(
    ("sent_at", "ttft"), [([5, 600, 700], 600), ([301], 301), ([999], 999), ([5], 300), ([], 300)]
)
def test_the_first_token_is_no_earlier_than_the_servers_next_send(sent_at, ttft):
    def send(at, event):
        return span("GET / http send", at, at + 1, attributes={"asgi.event.type": event})

    sends = [send(at, "http.response.body") for at in sent_at]
    call = span("chat", 100, 990, attributes=STREAMED)
    root = span("GET /", 0, 1000, call, send(300, "http.response.start"), *sends)
    assert seen(root)[1]["ttft_ns"] == ttft * MS


def test_the_http_request_that_carries_a_model_call_is_that_call():
    call = span("chat", 300, 1000, span("POST", 310, 990, kind=CLIENT), attributes=CHAT)
    root = span("ask", 0, 1000, span("POST", 0, 300, kind=CLIENT), call)
    assert seen(root)[0] == {"POST": 300, "chat": 700}
    assert seen(call)[0] == {"llm": 700}


def test_a_span_that_covers_the_work_beside_it_fills_only_what_no_work_does():
    work = span("embed", 10, 300), span("auth", 200, 400), span("chat", 400, 990, attributes=CHAT)
    steps, _ = seen(span("ask", 0, 1000, span("watch for cancel", 0, 1000), *work))
    assert steps == {"watch for cancel": 20, "embed": 190, "auth": 200, "chat": 590}


def test_slow_work_beside_quick_work_is_no_listener():
    steps, _ = seen(span("ask", 0, 1000, span("guardrail", 0, 1000), span("ann_search", 5, 300)))
    assert steps == {"guardrail": 1000}


def test_tools_inside_a_call_are_cut_out_of_its_phases():
    tools = span("weather", 500, 1500, attributes=TOOL), span("maps", 1000, 2500, attributes=TOOL)
    root = span("ask", 0, 3000, span("chat", 0, 3000, *tools, attributes=STREAMED))
    steps, request = seen(root)
    assert steps == {"prefill": 200, "decode": 800, "weather": 500, "maps": 1500}
    assert seen(root, "wall_ns")[0]["decode"] == 800
    assert seen(root, "calls")[0]["decode"] * MS == 1
    assert request["time_per_token_ms"] == 20


def test_a_call_that_a_tool_makes_is_another_call():
    tool = span(
        "expert", 500, 900, span("chat", 510, 890, attributes=CHAT | TOKENS), attributes=TOOL
    )
    _, request = seen(span("ask", 0, 1000, span("chat", 0, 1000, tool, attributes=STREAMED)))
    assert (request["model_calls"], request["output_tokens"]) == (2, 82)
    assert request["ttft_ns"] == 200 * MS


@pytest.mark.parametrize(
    ("attributes", "step"),
    [(CHAT, "llm"), ({"gen_ai.operation.name": "embeddings"}, "embed"), ({}, "other")],
)
def test_a_request_that_is_one_call_is_charged_to_it(attributes, step):
    assert seen(span("lone", 0, 800, attributes=attributes))[0] == {step: 800}


@pytest.mark.parametrize("counts", [TOKENS, {}])
@pytest.mark.parametrize("inner", [(), (span("POST", 16, 980, attributes=CHAT, scope="proxy"),)])
def test_a_call_that_two_instrumentations_hang_apart_is_one(counts, inner):
    framework = span("ChatModel", 10, 990, *inner, attributes=CHAT | counts, scope="framework")
    client = span("Completion", 14, 986, attributes=STREAMED, scope="client")
    steps, request = seen(span("ask", 0, 1000, span("agent", 5, 995, framework), client))
    assert (request["model_calls"], request["output_tokens"]) == (1, 41)
    assert (request["ttft_ns"] / MS, steps["prefill"]) == pytest.approx((214, 200), abs=2)


def test_calls_to_two_models_at_once_stay_two():
    other = CHAT | {"gen_ai.request.model": "large"}
    calls = (
        span("a", 0, 900, attributes=STREAMED, scope="a"),
        span("b", 1, 905, attributes=other, scope="b"),
    )
    assert seen(span("ask", 0, 1000, *calls))[1]["model_calls"] == 2


def test_a_top_without_its_parent_is_a_request_once_the_trace_is_complete():
    top = span("answer", 0, 1200, span("ann_search", 10, 200), parent_id=99)
    assert actions(top) == ["answer"]
    assert actions(top, complete=False) == []


def test_the_steps_of_a_lost_root_are_no_requests():
    assert actions(span("ann_search", 0, 5, parent_id=99)) == []
    assert actions(span("SELECT", 0, 5, parent_id=99, kind=CLIENT)) == []
    assert actions(rows(span("lost", 0, 9, span("plan", 0, 4), span("write", 4, 9)))[1:]) == []


def test_a_server_that_ran_after_its_client_gave_up_is_not_moved_into_it():
    def charged(**client):
        server = span("GET /slow", 150, 200, kind=SERVER)
        return seen(span("ask", 0, 100, span("GET", 0, 100, server, kind=CLIENT, **client)))[0]

    assert charged(status=Status.ERROR.value) == {"network": 100}
    assert charged() == {"network": 50, "GET /slow": 50}


def test_a_server_that_streams_on_after_its_client_s_span_is_still_waited_for():
    def charged(**client):
        server = span("POST /answer", 5, 890, span("ann_search", 100, 800), kind=SERVER)
        return seen(span("ask", 0, 900, span("POST", 0, 20, server, kind=CLIENT, **client)))[0]

    assert charged() == {"network": 20, "POST /answer": 170, "ann_search": 700, "other": 10}
    assert charged(status=Status.ERROR.value)["other"] == 880


def engine(start, end, tokens, server, prefill_s):
    timings = {
        "gen_ai.latency.time_in_queue": 0,
        "gen_ai.latency.time_in_model_prefill": prefill_s,
        "gen_ai.latency.time_in_model_decode": (end - start) / 1000 - prefill_s,
        "gen_ai.usage.prompt_tokens": 500,
        "gen_ai.usage.completion_tokens": tokens,
    }
    resource = f'{{"service.name":"{server}"}}'
    return span("llm_request", start, end, attributes=timings, kind=SERVER, resource=resource)


def test_separate_prefill_and_decode_servers_serve_one_call():
    halves = engine(0, 300, 1, "prefill", 0.3), engine(310, 1000, 50, "decode", 0.04)
    steps, request = seen(span("ask", 0, 1000, *halves))
    assert [request[key] for key in ("model_calls", "input_tokens", "output_tokens")] == [
        1,
        500,
        50,
    ]
    assert steps == pytest.approx({"prefill": 340, "decode": 650, "other": 10})


def test_a_one_token_call_before_another_on_the_same_server_counts():
    calls = engine(0, 300, 1, "one", 0.3), engine(310, 1000, 50, "one", 0.04)
    assert seen(span("ask", 0, 1000, *calls))[1]["input_tokens"] == 1000


def test_an_engine_s_start_is_no_action():
    loading = span("Prepare model", 0, 9000, span("Capture", 5, 70), scope="vllm.v1.engine.core")
    worker = span("Init device", 0, 50, attributes={"code.namespace": "vllm.v1.worker.gpu_worker"})
    served = span("Overall Loading", 0, 50, engine(9000, 9500, 5, "one", 0.1))
    assert actions(loading, worker, served) == ["llm_request"]
