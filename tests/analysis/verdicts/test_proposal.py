import re

import pytest

from tailgate_analysis.verdicts import proposal_text, propose
from tailgate_budgets import Rule, parse
from tests.support.spans import span, traffic

CALL = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "small"}
TOOL = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "look_up"}
ADMIN = {"service.name": "admin"}


def proposed(connection):
    selected = connection.traffic()
    return proposal_text(selected, propose(selected))


def repeated(name, length):
    starts = range(0, 60_000, 12_000)
    return [span(name, at, at + length, span("stt", at, at + 200)) for at in starts]


@pytest.mark.parametrize(
    ("root", "rule", "evidence"),
    [
        (span('GET /"a"/healthz', 0, 1), Rule(span='GET /"a"/healthz', ignore=True), "3 of the"),
        (
            span("POST /a", 0, 20, span("send", 10, 12, span("run", 4012, 5012, kind=5), kind=4)),
            Rule(span="run", action="run", from_enqueue=True),
            "3 runs began a median of 4 s",
        ),
        (
            span("agent", 0, 32_000, span("ask_approval", 1000, 31_000)),
            Rule(span="ask_approval", pause=True),
            "3 spans took a median of 30 s",
        ),
        (
            span("call", 0, 60_000, *repeated("reply", 900)),
            Rule(span="reply", action="reply"),
            "15 of 900 ms in 3 requests",
        ),
    ],
)
def test_a_rule_is_suggested_with_its_evidence_and_not_applied(read, root, rule, evidence):
    text = proposed(read(traffic([root] * 3)))
    assert evidence in text
    assert parse(text).rules == []
    assert parse(re.sub(r"(?m)^# (?=\[\[|\w+ = )", "", text)).rules == [rule]


def test_ordinary_work_suggests_no_rule(read):
    roots = [
        span("GET /healthcare/shipping", 0, 10, span("confirm_order", 1, 9)),
        span("export", 0, 60_000, *repeated("write_page", 11_000)),
        span("train", 0, 60_000, span("fit", 0, 59_000)),
    ]
    assert "rules" not in proposed(read(traffic(roots)))


def test_only_an_action_with_several_calls_gets_ceilings_on_them(read):
    calls = [span("chat small", at, at + 5, attributes=CALL) for at in (0, 20, 40)]
    agent = span("agent", 0, 50, *calls, span("look_up", 6, 19, attributes=TOOL))
    budgets = parse(proposed(read(traffic([agent, span("chat", 0, 6, calls[0])] * 3))))
    counts = [(b.action, b.metric, b.target) for b in budgets.lines() if b.unit == "count"]
    assert counts == [("agent", "model_calls", 4), ("agent", "tool_calls", 2)]


def test_services_that_share_a_name_are_judged_apart(read):
    web = traffic([span("home", 0, 5), span("login", 0, 5)] * 20)
    actions = parse(proposed(read(web, traffic([span("home", 0, 50)] * 2, **ADMIN)))).actions
    assert (actions["home"].per, actions["login"].per) == (("service",), ())
