import json

import pytest

from tailgate_analysis.traces import waterfall
from tailgate_budgets import TailgateError, parse
from tailgate_collector.span_table import Kind
from tests.support.spans import rows, span, table, traffic

PRODUCER, CONSUMER = Kind.PRODUCER.value, Kind.CONSUMER.value
JOB = '[[rules]]\nspan = "run/*"\naction = "job"\nfrom_enqueue = true\n'
PAUSE = '[[rules]]\nspan = "approve"\npause = true\n'


def requests(connection, columns="action, duration_ms"):
    return connection.sql(f"SELECT {columns} FROM requests ORDER BY ALL").rows()


def steps(connection, action):
    sql = "SELECT step, [critical_ms, wall_ms] FROM request_steps WHERE action = ?"
    return dict(connection.sql(sql, [action]).rows())


def sent(job, **attributes):
    return span(
        "POST /index", 0, 20, span("send", 10, 12, job, kind=PRODUCER), attributes=attributes
    )


def test_each_turn_of_a_conversation_is_a_request(read):
    turns = [span("turn", at, at + 900, span("stt", at, at + 200)) for at in (0, 20_000)]
    rule = '[[rules]]\nspan = "turn"\naction = "turn"'
    connection = read(table(span("conversation", 0, 60_000, *turns)), budgets=rule)
    assert requests(connection) == [("turn", 900)] * 2
    assert steps(connection, "turn") == {"other": [700, 700], "stt": [200, 200]}


@pytest.mark.parametrize("sender", [{}, {"tailgate.action": "POST /index"}])
def test_a_job_counts_from_its_enqueue_and_its_sender_stays_a_request(read, sender):
    job = span("run/index", 3012, 4012, span("embed", 3100, 4000), kind=CONSUMER)
    connection = read(table(sent(job, **sender)), budgets=JOB)
    assert requests(connection) == [("POST /index", 20), ("job", 4000)]
    assert steps(connection, "job") == {"queue": [3000] * 2, "embed": [900] * 2, "other": [100] * 2}


def test_a_job_s_producer_may_be_linked(read):
    trace = rows(span("POST", 0, 20, span("send", 10, 12, kind=PRODUCER), span("run/a", 512, 600)))
    trace[2]["links"] = json.dumps([{"span_id": f"{trace[1]['span_id']:016x}"}])
    assert ("job", 588) in requests(read(table(trace), budgets=JOB))


def test_a_job_s_wait_shows_in_its_waterfall_and_its_what_if(read):
    job = span("run/index", 3012, 4012, span("embed", 3100, 4000), kind=CONSUMER)
    connection = read(traffic([sent(job)] * 30, apart_ms=10_000), budgets=JOB)
    (trace,) = connection.sql("SELECT trace_id FROM requests LIMIT 1").row(0)
    bars = waterfall(connection.source, trace).bars
    assert [(bar.step, bar.start_ms, bar.critical_ms) for bar in bars] == [
        ("other", 0, 100),
        ("queue", 0, 3000),
        ("embed", 3088, 900),
    ]
    assert set(connection.whatif("job", {"remove": ["embed"]})["predicted_ms"]) == {3100}


def test_a_wait_for_a_person_is_left_out_of_the_request_and_the_steps_around_it(read):
    approve = span("approve", 1000, 91_000, span("poll", 2000, 2100))
    plan = span("plan", 0, 91_500, span("embed", 0, 1400), approve)
    root = span("agent", 0, 92_000, plan, attributes={"tailgate.first_token_ms": 91_800})
    connection = read(traffic([root] * 30), budgets=PAUSE)
    assert set(requests(connection, "duration_ms, paused_ms, ttft_ms")) == {(2400, 89_600, 2200)}
    assert steps(connection, "agent") == {
        "other": [500, 500],
        "plan": [500, 1900],
        "embed": [1400, 1400],
    }
    assert connection.whatif("agent", {"scale": {"other": 0.5}})["predicted_ms"].item() == 2150
    assert "approve" not in str(connection.whatif("agent").rows())


def test_nothing_inside_an_ignored_span_is_a_request(read):
    inner = span("ping", 1, 2, attributes={"tailgate.action": "ping"})
    health, chat = (
        span("GET", 0, 5, inner, attributes={"http.route": r}) for r in ("/healthz", "/")
    )
    rule = '[[rules]]\nattributes = { http.route = "/health*" }\nignore = true'
    assert requests(read(table(health, chat), budgets=rule)) == [("ping", 1)]


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ('span = "a"\naction = "b"\npause = true', "has both action and pause"),
        ('span = "a"\nstep = "b"\nfrom_enqueue = true', "add action"),
        ('span = "a"\nignore = false', "has no step"),
        ("ignore = true", "has no span"),
    ],
)
def test_mistakes(rule, words):
    with pytest.raises(TailgateError, match=words):
        parse(f"[[rules]]\n{rule}")
