"""Every count is a true count, or says that it is not."""

import re
from random import Random

import pytest

from tailgate_analysis.change import regressions
from tailgate_analysis.explain import in_order, split
from tailgate_analysis.selection import attributes, load_attributes
from tailgate_analysis.verdicts import ranked_actions
from tailgate_dashboard.report.document import html_report
from tests.support.spans import span, traffic

BUDGETS = 'actions.chat = { p95 = "300ms", steps.ann_search = "100ms" }'


def chat(rng):
    tier = rng.choice(["free", "free", "pro"])
    ms = rng.uniform(50, 500 if tier == "pro" else 200)
    steps = [span("ann_search", 0, ms)] + [span("rerank", ms, ms + 5)] * (rng.random() < 0.3)
    return span("chat", 0, ms + 10, *steps, attributes={"tier": tier})


def test_a_report_from_samples_agrees_with_sql(read, monkeypatch):
    monkeypatch.setattr(attributes, "MOST_WITH_ATTRIBUTES", 500)
    monkeypatch.setattr("tailgate_analysis.selection.traffic.MOST_IN_DETAIL", 500)
    rng = Random(0)
    connection = read(traffic(chat(rng) for _ in range(2000)), budgets=BUDGETS)
    selected = connection.traffic()
    page = html_report(selected, regressions(selected), "budgets.toml, line 3: a typo").decode()
    text = " ".join(re.sub(r"<[^>]+>", " ", page.partition("<body>")[2]).split())

    def count(rows):
        return connection.sql(f"SELECT count(*) FROM {rows}").item()

    assert f"of the {count('requests WHERE duration_ms > 300'):,} requests over the budget" in text
    reranked = count("request_steps WHERE step = 'rerank'")
    assert re.search(rf"rerank – No budget (5 ms ){{3}}[\d.]+ ms {reranked} ", text)
    assert "Share of the overrun" in text
    assert "ann_search accounts for all of that" in text
    assert "still in force. budgets.toml, line 3: a typo" in text
    pros = count("requests WHERE (attributes ->> 'tier') = 'pro'")
    assert int(re.search(r"tier = pro [^a]* about (\d+) ", text)[1]) == pytest.approx(pros, rel=0.2)
    groups = split(selected, "chat", load_attributes(selected, "chat"), "tier").groups
    assert sum(each.requests for each in groups) == pytest.approx(2000, abs=1)
    assert all(f"{each.requests:,}".startswith("about ") for each in groups)


def test_a_rare_slow_action_comes_first_among_many_without_budgets(read):
    quick = [span(f"route {a}{b}", 0, 10) for a in "abcdef" for b in "uvwxyz" for _ in range(3)]
    busy = [span("busy", 0, 20)] * 1100
    selected = read(traffic([*quick, *busy, span("rare", 0, 46_700)])).traffic()
    for order, first in (
        ("worst", "rare busy"),
        ("requests", "busy route au"),
        ("name", "busy rare"),
    ):
        names = [each.action for each in in_order(selected, ranked_actions(selected), order)]
        assert (" ".join(names[:2]), len(names)) == (first, 38)
