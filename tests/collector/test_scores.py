"""Scores and escalations as facts, however and whenever they come."""

import json
from itertools import permutations

import polars as pl
import pytest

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


def test_a_langfuse_trace_brings_its_numeric_scores(cli, tmp_path):
    when = "2025-01-01T00:00:00Z"
    scores = [
        {"name": "fit", "value": 0.8, "timestamp": "2025-01-02T00:00:00Z"},
        {"name": "fit", "value": 0.1, "timestamp": when},
        {"name": "mood", "value": 0, "dataType": "CATEGORICAL", "timestamp": when},
        "only-an-id",
    ]
    step = {"id": "o", "type": "SPAN", "traceId": "t", "startTime": when, "endTime": when}
    trace = {"id": "t", "timestamp": when, "scores": scores, "observations": [step]}
    (tmp_path / "trace.json").write_text(json.dumps(trace))
    assert cli("import", "trace.json").code == 0
    found = cli("sql", "SELECT name, value FROM scores", "--format", "json")
    assert json.loads(found.out) == [{"name": "fit", "value": 0.8}]


def test_scores_from_a_file_go_through_a_server_and_survive_export(server, cli, tmp_path):
    from tailgate_server.writing import open_writer

    trace = rows(span("chat", 0, 10))
    with open_writer(tmp_path / "tailgate.duckdb") as writer:
        writer.write(table(trace))
    known, unknown = f"{7:016x}{trace[0]['trace_lo']:016x}", "f" * 32
    for value in (0.9, 0.4, 0.4):
        (tmp_path / "s.csv").write_text(
            f"trace_id,name,value\n{known},fit,{value}\n{unknown},fit,1\n{known},tone,\n"
        )
        summary = json.loads(cli("import-scores", "s.csv", "--format", "json").out)
    assert (summary["scores"], summary["blank"], summary["unmatched"]) == (2, 1, [unknown])
    assert unknown in cli("import-scores", "s.csv").out
    assert "import-scores" in cli("import", "s.csv").err
    cli("export", "all.parquet")
    assert len(pl.read_parquet(tmp_path / "all.parquet").filter(trace_id=known)) == 2
    cli("import", "all.parquet", "--db", "copy.duckdb")
    query = "SELECT name, value FROM scores"
    copied = cli("sql", query, "--db", "copy.duckdb", "--format", "json")
    assert json.loads(copied.out) == [{"name": "fit", "value": 0.4}]


@pytest.mark.parametrize(
    "content",
    [
        b"trace_id,name,value\nab,fit,0.1\n00AB,fit,0.5\n",
        "Scores\r\n\r\nValue;Trace ID;Name\r\n0,5;ab;fit\r\n;;\r\n".encode("utf-16"),
        b"\xef\xbb\xbftrace_id\tname\tvalue\tnote\r0xab\t fit \t50%\tfine\r",
        b'{"trace_id": "ab", "name": "fit", "value": 0.5}\n\n',
        b'{"data": [{"traceId": "00000000-0000-0000-0000-0000000000ab",'
        b' "name": "fit", "value": "0.5"}]}',
    ],
)
def test_a_file_is_read_as_people_save_it(content):
    from tailgate_collector.files.score_file import read_scores

    assert read_scores(content, "s").scores == {(0xAB, "fit"): 0.5}


@pytest.mark.parametrize(
    ("row", "advice"),
    [
        ("1.2E+31,fit,1", "line 3: '1.2E+31' is not a trace id"),
        ("ab,fit,good", "line 3: 'good' is not a score"),
        ("ab,fit,0,5", "line 3 has more cells"),
        ('ab,fit,"1,234"', "write 1.234 or 1234"),
        ("ab,,1", "the name must be"),
    ],
)
def test_a_mistake_names_its_line_and_stores_nothing(cli, tmp_path, row, advice):
    (tmp_path / "s.csv").write_text(f"trace_id,name,value\nab,fit,1\n{row}\n")
    result = cli("import-scores", "s.csv")
    assert (result.code, advice in result.err) == (2, True)
    assert not (tmp_path / "tailgate.duckdb").exists()
