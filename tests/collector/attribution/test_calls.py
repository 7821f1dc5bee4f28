import json

import tailgate
from tests.support.processes import eventually
from tests.support.spans import rows, span, table

CALLS_THAT_DISAGREE = """
    SELECT trace_id, span_id, model_calls, input_tokens, cached_tokens, output_tokens,
        reasoning_tokens
    FROM requests WHERE model_calls > 0
    EXCEPT SELECT trace_id, request_span_id, max(turn), sum(input_tokens), sum(cached_tokens),
        sum(output_tokens), sum(reasoning_tokens)
    FROM model_calls GROUP BY ALL
"""


def usage(prompt):
    return {"gen_ai.usage.input_tokens": prompt, "gen_ai.usage.output_tokens": 5}


def call(start, end, prompt, *children, **columns):
    said = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m"}
    said |= usage(prompt) if prompt else {}
    said |= {"gen_ai.response.time_to_first_chunk": 0.004}
    return span("chat m", start, end, *children, attributes=said, **columns)


def tool(name, start, end, arguments=None, *children, **columns):
    said = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
    said |= {"gen_ai.tool.call.arguments": arguments} if arguments else {}
    return span(f"execute_tool {name}", start, end, *children, attributes=said, **columns)


def test_calls_are_numbered_by_turn_and_counted_once_even_if_they_come_late(read):
    agent = span(
        "agent", 0, 100,
        tool("load", 0, 5),
        call(10, 20, 100, call(11, 19, 100, scope="second")),
        tool("search", 20, 30, "a", tool("find", 21, 29, scope="second")),
        tool("search", 20, 35, "b", tool("fetch", 21, 29, "b")),
        span("wrapper", 40, 60, call(40, 60, None), attributes=usage(250)),
        tool("search", 60, 70, "a", status=2),
        call(70, 100, 400),
    )  # fmt: skip
    spans = rows(agent)
    store = read(table(spans[:4]), table(spans[4:]))
    calls = "SELECT turn, epoch_ms(started_at), duration_ms, ttft_ms, input_tokens, model"
    assert store.sql(f"{calls} FROM model_calls ORDER BY 1").rows() == [
        (1, 10, 10, 5, 100, "m"),
        (2, 40, 20, 4, 250, "m"),
        (3, 70, 30, 4, 400, "m"),
    ]
    tools = "SELECT turn, tool, repeated, status FROM tool_calls ORDER BY started_at"
    assert store.sql(tools).rows() == [
        (0, "load", None, "ok"),
        (1, "search", False, "ok"),
        (1, "search", False, "ok"),
        (1, "fetch", False, "ok"),
        (2, "search", True, "error"),
    ]
    assert store.sql("SELECT tool_calls FROM requests").item() == 5
    assert store.sql(CALLS_THAT_DISAGREE).rows() == []


def test_a_wait_for_a_person_is_no_part_of_its_tool(read):
    wait = span("approval", 20, 90, attributes={"tailgate.paused": True})
    store = read(table(span("agent", 0, 100, tool("refund", 10, 95, None, wait))))
    assert store.sql("SELECT duration_ms FROM tool_calls").item() == 15


def test_bare_phases_are_a_call(read):
    phases = span("prefill", 10, 30), span("decode", 30, 90)
    store = read(table(span("ask", 0, 100, *phases, attributes=usage(7))))
    found = store.sql("SELECT duration_ms, ttft_ms, input_tokens FROM model_calls")
    assert found.rows() == [(80, 20, 7)]


def test_hidden_arguments_and_a_wrappers_metadata_say_nothing_of_repeats(read):
    wrapped = [json.dumps({"input_str": "{'q': \"a\"}", "metadata": step}) for step in (1, 2)]
    written = ["__REDACTED__", "__REDACTED__", *wrapped]
    tools = (tool("search", n, n + 1, arguments) for n, arguments in enumerate(written))
    found = read(table(span("agent", 0, 9, *tools))).sql("FROM tool_calls ORDER BY started_at")
    assert found["repeated"].to_list() == [None, None, False, True]


def test_a_session_is_the_requests_own_or_else_the_earliest_inside(read):
    def request(name, own, *inner):
        steps = (span("step", n, n + 1, attributes=each) for n, each in enumerate(inner))
        return span(name, 0, 9, *steps, attributes=own)

    store = read(
        table(
            request("a", {"gen_ai.conversation.id": "own"}, {"session.id": "inner"}),
            request("b", {"session.id": ""}, {"langfuse.session.id": 7}, {"session.id": "late"}),
            request("c", {}, {"session.id": '"quoted"'}),
            request("d", {}, {"ai.telemetry.metadata.sessionId": "vercel"}),
            request("e", {"langsmith.trace.session_id": "a project"}),
        )
    )
    found = store.sql("SELECT session_id FROM requests ORDER BY action")["session_id"]
    assert found.to_list() == ["own", "7", "quoted", "vercel", None]


def test_a_session_sums_its_requests_but_a_nested_one_only_once(read):
    def request(name, start, end, *children):
        said = {"tailgate.action": name, "session.id": "s"}
        return span(name, start, end, *children, attributes=said)

    first = request("chat", 0, 50, request("plan", 0, 30, call(0, 20, 100), tool("t", 20, 30)))
    store = read(table(first, request("chat", 200, 220, call(200, 220, 150))))
    columns = "requests, actions, duration_ms, epoch_ms(ended_at), model_calls, tool_calls"
    assert store.sql(f"SELECT {columns}, input_tokens FROM sessions").rows() == [
        (3, ["chat", "plan"], 70, 220, 2, 1, 250)
    ]
    assert store.sql(CALLS_THAT_DISAGREE).rows() == []


def test_the_sdks_tools_sessions_and_pauses_reach_the_views(server):
    search = tailgate.tool("search")(lambda query: query)
    tailgate.init(endpoint=server.otlp_http_url)
    try:
        with tailgate.session("s"), tailgate.action("agent"):
            for query in "aba":
                search(query)
            with tailgate.paused():
                pass
        assert tailgate.flush()
    finally:
        tailgate.init(enabled=False)
    found = eventually(lambda: server.sql("SELECT session_id, paused_ms > 0 FROM sessions"))
    assert found == [("s", True)]
    tools = server.sql("SELECT tool, repeated FROM tool_calls ORDER BY started_at")
    assert tools == [("search", False), ("search", False), ("search", True)]
