from tailgate_collector.attribution import attribute
from tests.support.spans import MS, span, table


def call(start, end, *children, engine=None, tokens=None, **moments):
    attributes = {"tailgate.llm": True, "gen_ai.request.model": "smol"}
    attributes |= {f"tailgate.llm.{name}_ms": ms for name, ms in moments.items()}
    attributes |= {f"tailgate.engine.{name}_ms": ms for name, ms in (engine or {}).items()}
    if tokens:
        attributes["gen_ai.usage.output_tokens"] = tokens
    return span("chat smol", start, end, *children, attributes=attributes)


def attributed(*children, end=1000, **attributes):
    facts = attribute(table(span("ask", 0, end, *children, **attributes)))
    steps = {step: ns / MS for step, ns in facts.steps.select("step", "critical_ns").rows() if ns}
    return steps, facts.requests.row(0, named=True)


def test_a_stream_is_split_at_its_first_token():
    steps, request = attributed(call(100, 1000, first_token=200, last_token=900, tokens=8))
    assert steps == {"other": 100, "prefill": 200, "decode": 700}
    assert (request["ttft_ns"], request["time_per_token_ms"]) == (300 * MS, 100)
    assert (request["phase_source"], request["model"]) == ("client", "smol")


def test_reasoning_is_shown_apart():
    steps, request = attributed(call(0, 1000, first_reasoning=100, first_token=600))
    assert steps == {"prefill": 100, "reasoning": 500, "decode": 400}
    assert request["ttft_ns"] == 600 * MS


def test_a_call_that_does_not_stream_has_no_phases_and_no_first_token():
    steps, request = attributed(call(0, 1000))
    assert (steps, request["ttft_ns"], request["phase_source"]) == ({"llm": 1000}, None, None)


def test_time_that_the_server_does_not_claim_lies_outside_the_engine():
    timed = call(0, 1000, first_token=800, engine={"prefill": 50, "decode": 190})
    steps, request = attributed(timed)
    assert steps == {"outside_engine": 760, "prefill": 50, "decode": 190}
    assert request["phase_source"] == "response"


def test_reported_phases_give_no_first_token_without_a_stream():
    steps, request = attributed(call(0, 1000, engine={"queue": 300, "prefill": 100, "decode": 500}))
    assert steps == {"outside_engine": 100, "queue": 300, "prefill": 100, "decode": 500}
    assert request["ttft_ns"] is None


def test_a_call_seen_twice_has_one_set_of_phases_and_counts_its_tokens_once():
    seen_again = {
        "gen_ai.operation.name": "chat",
        "gen_ai.usage.output_tokens": 50,
        "gen_ai.response.time_to_first_chunk": 0.02,
    }
    inner = span("chat", 0, 1000, span("POST", 1, 999), attributes=seen_again)
    steps, request = attributed(call(0, 1000, inner, first_token=300, tokens=50))
    assert steps == {"prefill": 300, "decode": 700}
    assert (request["output_tokens"], request["model_calls"]) == (50, 1)


def test_tokens_add_up_over_calls_and_the_last_call_gives_the_first_token():
    plan, answer = (
        call(0, 400, first_token=50, tokens=10),
        call(400, 1000, first_token=80, tokens=5),
    )
    _, request = attributed(plan, answer)
    assert (request["output_tokens"], request["ttft_ns"]) == (15, 480 * MS)


def test_a_wait_inside_the_call_is_not_prefill():
    steps, _ = attributed(call(0, 1000, span("queue", 0, 250), first_token=300))
    assert steps == {"queue": 250, "prefill": 50, "decode": 700}


def test_what_the_user_saw_outranks_the_models_first_token():
    marks = {"tailgate.first_output_ms": 900, "tailgate.first_token_ms": 700}
    assert attributed(call(0, 1000, first_token=50), attributes=marks)[1]["ttft_ns"] == 700 * MS


def test_a_stream_that_timed_out_before_any_token_counts_at_its_duration():
    marks = {"tailgate.streaming": True, "tailgate.cancelled": True}
    _, request = attributed(attributes=marks)
    assert (request["ttft_ns"], request["status"]) == (1000 * MS, "cancelled")


def test_prefill_and_decode_spans_make_a_call():
    decode = span("decode", 300, 900, attributes={"gen_ai.usage.output_tokens": 61})
    _, request = attributed(span("prefill", 100, 300), decode)
    assert (request["ttft_ns"], request["time_per_token_ms"]) == (300 * MS, 10)


def test_a_stream_that_outlives_the_handler_that_opened_it_keeps_its_decode():
    post = span("x", 950, 990, attributes={"tailgate.step": "post_processing"})
    handler = span("endpoint", 0, 120, call(100, 950, first_token=200), post)
    steps, _ = attributed(span("route", 0, 130, handler))
    assert steps == {
        "endpoint": 100,
        "prefill": 200,
        "decode": 650,
        "post_processing": 40,
        "other": 10,
    }


def test_a_call_that_outlives_the_request_is_background_work():
    steps, _ = attributed(span("auth", 0, 200, call(100, 5000)))
    assert steps == {"auth": 200, "other": 800}
