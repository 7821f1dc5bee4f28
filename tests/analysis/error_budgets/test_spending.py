from datetime import timedelta

import pytest

from tailgate_analysis.error_budgets import error_budgets, loss_of, score_by_latency
from tests.support.spans import span, traffic

BUDGETS = """
[actions.chat]
p95 = "500ms"
objective = "30d"
latency_cost = { value = 0.40, loss = "1%", per = "100ms", currency = "USD" }
"""


def chats(count, decode_ms=200, **attributes):
    steps = span("auth", 0, 100), span("decode", 100, 100 + decode_ms)
    return [span("chat", 0, 100 + decode_ms, *steps, attributes=attributes)] * count


def test_the_period_s_requests_are_counted_whatever_the_window(read):
    connection = read(
        traffic(chats(50, 900), hours_ago=31 * 24),
        traffic(chats(880), hours_ago=20 * 24),
        traffic(chats(20, 900), hours_ago=10 * 24),
        traffic(chats(200), hours_ago=5 * 24),
        traffic(chats(80) + chats(20, 900) + chats(500, 1, **{"error.type": "x"}), hours_ago=0.5),
        budgets=BUDGETS,
    )
    row = connection.sql("FROM error_budgets").row(0, named=True)
    assert [row[key] for key in ("requests", "bad", "allowed", "remaining")] == [1200, 40, 60, 20]
    assert (row["spent"], row["burn_rate"]) == pytest.approx((2 / 3, 4))
    # Each day adds 20 bad requests, and 5 to the allowance.
    assert (row["runs_out_at"] - row["until"]) / timedelta(days=1) == pytest.approx(20 / 15)
    (budget,) = error_budgets(connection.traffic())
    assert [(each.bad, round(each.spent, 2)) for each in budget.incidents] == [(20, 0.33)] * 2


def test_an_overspent_budget_says_when_it_ran_out(read):
    spans = traffic(chats(30, 900), hours_ago=48), traffic(chats(70))
    (budget,) = error_budgets(read(*spans, budgets=BUDGETS).traffic())
    assert "600% spent" in budget.summary
    assert timedelta(hours=46) < budget.until - budget.runs_out_at < timedelta(hours=48)


def test_time_over_budget_is_priced_by_step_and_a_what_if_wins_it_back(read):
    connection = read(traffic(chats(90) + chats(10, 900), apart_ms=2000), budgets=BUDGETS)
    loss = loss_of(connection.traffic(), "chat")
    assert loss.steps == pytest.approx({"decode": 10 * 0.40 * 0.05})
    assert "your own" in loss.summary
    notes = connection.whatif("chat", {"scale": {"decode": 0.5}})["notes"].item()
    assert any("win back $0.180" in note for note in notes)


def test_a_score_is_shown_against_latency(read):
    quick, slow = ({"tailgate.score.converted": value} for value in (1, 0))
    connection = read(traffic(chats(60, **quick) + chats(40, 900, **slow)))
    groups = score_by_latency(connection.traffic(), "chat", "converted")
    assert [(most, mean.value, mean.count) for _, most, mean in groups] == [
        (300, 1, 60),
        (1000, 0, 40),
    ]
