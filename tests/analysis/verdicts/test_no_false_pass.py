import pytest

from tests.support.spans import span, traffic

BUDGETS = """
[actions.ask]
p95 = "500ms"
"""
TTFT = BUDGETS + 'ttft = { p95 = "100ms" }\n'


def requests(count, ms, **attributes):
    return [span("ask", 0, ms, attributes=attributes) for _ in range(count)]


def verdict(connection, metric="duration"):
    sql = f"SELECT verdict, note FROM budget_status WHERE metric = '{metric}'"
    return connection.sql(sql).row(0)


@pytest.mark.parametrize("code", [429, 401, 404, 499, 503])
def test_quick_refusals_earn_no_ok(read, code):
    refused = requests(300, 3, **{"http.response.status_code": code})
    assert verdict(read(traffic(refused + requests(3, 2000)), budgets=BUDGETS))[0] == "unclear"


@pytest.mark.parametrize(("unfinished", "expected"), [(1, "ok"), (40, "unclear")])
def test_unfinished_requests_count_as_if_they_were_over_budget(read, unfinished, expected):
    hung = requests(unfinished, 100, **{"tailgate.unfinished": True})
    found, note = verdict(read(traffic(requests(300, 100) + hung), budgets=BUDGETS))
    assert found == expected
    assert "had not finished" in note


@pytest.mark.parametrize(("first_ms", "expected"), [(2, "unclear"), (200, "breach")])
def test_a_first_byte_can_breach_but_not_pass(read, first_ms, expected):
    opaque = {"tailgate.first_output_ms": first_ms, "tailgate.first_output_is_byte": True}
    found, note = verdict(read(traffic(requests(300, 300, **opaque)), budgets=TTFT), "ttft")
    assert found == expected
    assert "first byte" in note
