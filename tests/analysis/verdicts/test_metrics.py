import random

import pytest

from tailgate_analysis.alerting import evaluate
from tailgate_analysis.gate import Outcome, check_budgets
from tailgate_analysis.selection import Selection, Traffic
from tailgate_analysis.verdicts import statuses_of
from tests.support.spans import span, traffic


def call(start, output=10, gap=20):
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.usage.input_tokens": 100,
        "gen_ai.usage.output_tokens": output,
        "tailgate.llm.longest_gap_ms": gap,
    }
    return span("chat", start, start + 50, attributes=attributes)


def agent(turns, **attributes):
    tool = {"gen_ai.operation.name": "execute_tool"}
    calls = [call(100 * turn) for turn in range(turns)]
    tools = [span("find", 100 * n + 50, 100 * n + 90, attributes=tool) for n in range(turns - 1)]
    return span("ask", 0, 100 * turns, *calls, *tools, attributes=attributes)


def judged(read, requests, text):
    connection = read(traffic(requests), budgets=f"[actions.ask]\n{text}")
    columns = "metric, unit, observed, verdict"
    return connection, connection.sql(f"SELECT {columns} FROM budget_status").rows()


def test_steady_counts_gate_on_twenty_requests(read):
    text = """
    model_calls = { p95 = 4 }
    tool_calls = 3
    input_tokens = { p99 = "1,000" }
    output_tokens = { max = 40 }
    """
    connection, rows = judged(read, [agent(3 + n % 2) for n in range(20)], text)
    assert rows == [
        ("model_calls", "count", 4, "ok"),
        ("tool_calls", "count", 3, "ok"),
        ("input_tokens", "count", 400, "ok"),
        ("output_tokens", "count", 40, "ok"),
    ]
    assert check_budgets(connection.traffic()).outcome is Outcome.PASS


@pytest.mark.parametrize(
    ("turns", "verdict"),
    [([3] * 19, "unclear"), ([3] * 19 + [5], "unclear"), ([3] * 12 + [5] * 8, "breach")],
)
def test_fewer_requests_or_any_over_the_ceiling_do_not_pass(read, turns, verdict):
    random.Random(0).shuffle(turns)
    assert judged(read, map(agent, turns), "model_calls = 4")[1][0][3] == verdict


def test_counts_that_vary_up_to_their_ceiling_need_the_usual_evidence(read):
    requests = [span("ask", 0, 100, call(0, output=50 * n)) for n in range(20)]
    assert judged(read, requests, "output_tokens = 1000")[1][0][3] == "unclear"


def test_unseen_calls_and_failures_earn_no_ok(read):
    assert judged(read, [span("ask", 0, 9)] * 30, "model_calls = 4")[1][0][3] == "no_data"
    failed = [agent(1, **{"error.type": "x"}) for _ in range(100)]
    assert judged(read, failed, "model_calls = 4")[1][0][3] == "unclear"


@pytest.mark.parametrize("at_most", [None, 50])
def test_a_step_s_calls_and_each_call_s_own_time(read, at_most):
    searches = [span("ann_search", 0, ms) for ms in (10, 10, 10, 90)]  # at once, and one is slow
    text = """
    [actions.ask.steps]
    ann_search = { p95 = "100ms", per_call = { p50 = "20ms", max = "60ms" }, calls = { p95 = 2 } }
    """
    source = read(traffic([span("ask", 0, 100, *searches)] * 200), budgets=text).source
    found = statuses_of(Traffic(source, Selection(at_most=at_most)))
    assert [(each.budget.label, each.observed) for each in found] == [
        ("p95", 90),
        ("per call p50", 10),
        ("per call max", 90),
        ("calls p95", 4),
    ]
    assert [each.verdict for each in found[1:]] == ["ok", "breach", "breach"]


def test_the_longest_gap_and_the_hit_rate(read):
    requests = [
        span("ask", 0, 100, call(0, gap=700), attributes={"cache.hit": n % 10 == 0})
        for n in range(200)
    ]
    connection, rows = judged(read, requests, 'longest_gap = "500ms"\nmin_cache_hits = "30%"')
    assert rows == [
        ("longest_gap", "ms", 700, "breach"),
        ("cache_hit_rate", "rate", pytest.approx(0.1), "breach"),
    ]
    assert {burn.long.share for burn in evaluate(connection.source).burns} == {1}


@pytest.mark.parametrize(("ms_a_token", "verdict"), [(19, "ok"), (25, "breach")])
def test_a_ceiling_grows_with_the_answer(read, ms_a_token, verdict):
    requests = [span("ask", 0, 400 + ms_a_token * n, call(0, output=n)) for n in range(200)]
    random.Random(0).shuffle(requests)
    _, rows = judged(read, requests, 'p95 = "500ms"\nper_output_token = "20ms"')
    assert (rows[0][0], rows[0][3]) == ("duration", verdict)
