"""Scores and escalations as facts, however and whenever they come."""

import json
from itertools import permutations

from tailgate_analysis.traces import waterfall
from tailgate_collector.pipeline.writer import Writer
from tests.support.spans import rows, span, table


def scored(**scores):
    return {f"tailgate.score.{name}": value for name, value in scores.items()}


def action(name, start, end, *children, **scores):
    attributes = {"tailgate.action": name} | scored(**scores)
    return span(name, start, end, *children, attributes=attributes)


def late(trace, at_ms, parent_id=0, **scores):
    (row,) = rows(span("tailgate.late_score", at_ms, at_ms, attributes=scored(**scores)))
    return [row | {"trace_lo": trace[0]["trace_lo"], "parent_id": parent_id}]


def scores_of(connection):
    return connection.sql("SELECT action, name, value FROM scores ORDER BY ALL").rows()


def test_a_request_gathers_the_scores_inside_it_and_its_own_outrank_them(read):
    first = span("judge", 2, 3, attributes=scored(fit=0.1, tone=0.2))
    second = span("judge", 3, 4, attributes=scored(fit=0.3) | {"tailgate.escalated": True})
    served = action("chat", 1, 9, first, second, tone=0.5)
    beside = span("check", 9, 10, attributes=scored(outer=1))
    connection = read(table(action("client", 0, 10, served, beside), action("plain", 0, 1)))
    found = connection.sql("SELECT action, scores, escalated FROM requests ORDER BY ALL").rows()
    assert [(name, text and json.loads(text), flag) for name, text, flag in found] == [
        ("chat", {"fit": 0.3, "tone": 0.5}, True),
        ("client", {"fit": 0.3, "outer": 1, "tone": 0.5}, True),
        ("plain", None, False),
    ]


def test_only_numbers_are_scores_and_any_name_will_do(read):
    odd = 'a/b~"c".é'
    given = scored(text="good", nan="NaN", huge=1e300, list=[1], yes=True, quoted="0.5", Yes=2)
    given |= scored(**{odd: 1e-7, "": 1}) | {"prompt": json.dumps(scored(inside=1))}
    floor = f"[actions.chat.min_score]\n{json.dumps(odd)} = 0.5"
    connection = read(table(span("chat", 0, 1, attributes=given)), budgets=floor)
    found = {name: value for _, name, value in scores_of(connection)}
    assert found == {"yes": 1, "Yes": 2, "quoted": 0.5, odd: 1e-7}
    assert connection.sql("SELECT observed FROM budget_status").item() == 1e-7


def test_the_newest_late_score_wins_in_any_order_and_is_nothing_but_a_score(read, store):
    for order in permutations(range(3)):
        trace = rows(span("chat", 0, 10, span("auth", 1, 3), attributes=scored(fit=0.1, own=1)))
        parts = [trace, late(trace, 5, trace[0]["span_id"], fit=0.2), late(trace, 6, 99, fit=0.3)]
        connection = read(*(table(parts[n]) for n in (*order, order[0])))
    writer = Writer(store)
    writer.use_rules([], force=True)
    while writer.rebuild_some():
        pass
    assert scores_of(connection) == [("chat", "fit", 0.3)] * 6 + [("chat", "own", 1)] * 6
    steps = connection.sql("SELECT DISTINCT step, critical_ms, calls FROM request_steps")
    assert sorted(steps.rows()) == [("auth", 2, 1), ("other", 8, 1)]
    drawn = waterfall(connection.source, f"{7:016x}{trace[0]['trace_lo']:016x}")
    assert (len(drawn.bars), drawn.scores) == (2, {"fit": 0.3, "own": 1})
    assert connection.sql("SELECT incomplete FROM health").item() == 0


def test_a_score_whose_trace_never_comes_shows_nowhere(read):
    connection = read(table(late(rows(span("chat", 0, 1)), 5, 99, fit=1)))
    for view in ("spans", "requests", "scores", "health WHERE incomplete > 0"):
        assert connection.sql(f"SELECT count(*) FROM {view}").item() == 0
