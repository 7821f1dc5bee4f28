import json
import time

import pytest

from tailgate_analysis.health import diagnose
from tailgate_collector.pipeline.writer import Writer
from tests.support.spans import rows, span, table, traffic

CHAT = {"gen_ai.operation.name": "chat"}
TOKENS = {"gen_ai.usage.input_tokens": 20, "gen_ai.usage.output_tokens": 5}
WHOLE = CHAT | TOKENS | {"gen_ai.request.stream": False}
STREAMED = CHAT | TOKENS | {"gen_ai.response.time_to_first_chunk": 0.1}


def ask(*more, call=STREAMED, name="ask", ms=500, **attributes):
    steps = span("ann_search", 0, 100), span("chat", 100, 490, attributes=call, scope="one")
    return span(name, 0, ms, *steps, *more, attributes=attributes)


def found(connection):
    return [problem.what for problem in diagnose(connection.traffic()).problems]


def remote(skew):
    server = span("GET /docs", 10 + skew, 40 + skew, kind=2, resource='{"service.name":"docs"}')
    return span("GET", 0, 50, server, kind=3)


FAULTS = {
    "50% of the time of 'ask' is in the step 'other'": lambda n: ask(ms=980),
    "have no first token": lambda n: ask(call=CHAT | TOKENS),
    "have no token counts": lambda n: ask(call=CHAT | {"gen_ai.request.stream": False}),
    "record the same model call": lambda n: ask(
        span("again", 101, 489, attributes=WHOLE, scope="two"), call=WHOLE
    ),
    "only the first byte": lambda n: ask(
        call={}, **{"tailgate.first_output_ms": 1, "tailgate.first_output_is_byte": True}
    ),
    "No end came": lambda n: ask(**{"tailgate.unfinished": True}),
    "taken out by guessing: 'GET /users/{id}'": lambda n: ask(name=f"GET /users/{n}"),
    "occur only once": lambda n: ask(name=f"greet {chr(97 + n % 26)}{chr(103 + n // 26)}"),
    "Clock skew: spans of 'docs'": lambda n: ask(remote(3000)),
    "No root span came for 60 of 60": lambda n: span("top", 0, 500, ask(), parent_id=1 << 60),
    "only a single call": lambda n: ask() if n % 2 else span("chat", 0, 400, attributes=STREAMED),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_is_found_alone(read, fault):
    (problem,) = found(read(traffic(map(FAULTS[fault], range(60)), release="1")))
    assert fault in problem


def test_healthy_traffic_gets_one_line(read, store, cli):
    read(traffic([ask(remote(0)), ask(name="GET /users/{id}", call=WHOLE)] * 30, release="1"))
    store.close()
    healthy = "The instrumentation is healthy: nothing is wrong in 60 recent requests.\n"
    assert cli("doctor").out == healthy
    assert json.loads(cli("doctor", "--format", "json").out)["problems"] == []


def test_lost_traffic_comes_first_and_is_forgotten_after_a_day(read, store):
    connection = read(traffic([ask(ms=5000)]))
    token, now = "refused: exports without a valid token", int(time.time())
    store.count({token: 4, f"last {token}": now, "unsampled": 9, "last unsampled": now})
    expected = ["4 exports without a valid token", "9 requests went", "'other'", "release label"]
    assert all(part in what for part, what in zip(expected, found(connection), strict=True))
    store.count({f"last {token}": now - 90_000, "last unsampled": now - 90_000})
    assert len(found(connection)) == 2


def test_a_few_requests_under_way_are_no_fault(read, store):
    connection = read(traffic([ask()] * 20, release="1"))
    Writer(store).write(table(rows(ask(), at_ms=time.time() * 1000)[1:]), live=True)
    assert found(connection) == []


def test_two_services_that_share_a_name_are_told_apart_by_the_budget(read):
    both = [traffic([ask()], release="1", **{"service.name": name}) for name in ("web", "admin")]
    connection = read(*both)
    assert found(connection) == ["The services 'admin', 'web' share the action name 'ask'"]
    assert "admin, web share" in " ".join(connection.traffic().notes)
    assert found(read(budgets='[actions.ask]\nservice = "web"\np95 = "1s"')) == []


def test_an_empty_store_says_how_to_begin(read):
    assert found(read()) == ["No span has been stored"]
