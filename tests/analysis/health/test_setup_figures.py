import csv
import io
import json
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from tailgate_analysis import TailgateError
from tailgate_analysis.health import problems, senders_of
from tailgate_analysis.selection import Selection, store_notes
from tailgate_analysis.text import spreadsheet_csv
from tailgate_analysis.verdicts import DryRun, proposal_text, propose
from tailgate_collector.decode.validity import NO_END
from tailgate_collector.pipeline.flush import SET_ASIDE
from tailgate_collector.pipeline.writer import EXCESS, EXPIRED
from tests.support.spans import rows, span, table, traffic


def chats(ms, count=200, **labels):
    return traffic([span("chat", 0, ms)] * count, **labels)


def verdicts(line):
    return [status.verdict for status in line.periods]


def test_a_proposal_is_tried_on_the_earlier_windows_that_it_has_not_seen(read):
    connection = read(chats(300, hours_ago=4), chats(90, hours_ago=2), chats(100, hours_ago=0.5))
    selection = Selection(last=timedelta(hours=1))
    origin = connection.traffic(last=selection.last)
    dry_run = DryRun(connection.source, selection, proposal_text(origin, propose(origin, 0.5), 0.5))
    (line,) = dry_run.of("chat")
    assert (line.now.verdict, line.now.budget.target) == ("ok", 150)
    assert verdicts(line) == ["breach", "no_data", "ok"]
    assert (line.breaches, line.judged) == dry_run.breached_periods(["chat"]) == (1, 2)
    assert dry_run.overlaps(origin.scope.extent) == (True, False)


def test_without_older_traffic_every_request_is_in_one_part_of_the_window(read):
    connection = read(chats(100, hours_ago=2), chats(300, hours_ago=1))
    dry_run = DryRun(connection.source, Selection(), 'actions.chat.p95 = "200ms"')
    (line,) = dry_run.of("chat")
    assert (line.now.verdict, verdicts(line)) == ("breach", ["ok", "breach"])
    assert [status.requests for status in line.periods] == [200, 200]
    assert dry_run.overlaps(connection.traffic().scope.extent) == (True, True)


def test_a_sliver_of_older_traffic_does_not_stand_for_an_earlier_window(read):
    source = read(chats(100, count=3, hours_ago=25), chats(100, count=300)).source
    dry_run = DryRun(source, Selection(), 'actions.chat.p95 = "200ms"')
    assert verdicts(dry_run.of("chat")[0]) == ["ok", "ok"]


def test_a_dry_run_follows_the_texts_own_window_and_conditions(read):
    source = read(chats(300, hours_ago=2), chats(100, release="v2")).source

    def now(text):
        return DryRun(source, Selection(), f'{text}\nactions.chat.p95 = "200ms"').of("chat")[0].now

    assert now("").verdict == "breach"
    assert now('window = "1h"').verdict == "ok"
    assert now("actions.chat.where = \"release = 'v2'\"").verdict == "ok"
    assert now('environment = "none at all"').verdict == "no_data"
    for broken, words in {"[oops": "line 1", 'actions.chat.where = "x >"': "no condition"}.items():
        with pytest.raises(TailgateError, match=words):
            now(broken)


def test_arrivals_count_each_services_spans_and_those_in_no_request(read):
    orphan = rows(span("embed", 0, 5, parent_id=10**9), resource={"service.name": "worker"})
    seen = senders_of(read(chats(10, count=3), table(orphan)).source)
    assert [(s.service, s.spans, s.strays) for s in seen.senders] == [
        ("worker", 1, 1),
        ("shop", 3, 0),
    ]
    assert seen.strays == [("worker", "embed", 1)]
    assert seen.heard_since(datetime.now(UTC) + timedelta(minutes=1)) == []


def test_a_trace_that_is_only_a_cycle_is_incomplete(read):
    def cycle(length):
        spans = rows(span("a", 0, 9, *[span("b", 1, 2)] * (length - 1)))
        return [one | {"parent_id": spans[n - 1]["span_id"]} for n, one in enumerate(spans)]

    whole, orphan = span("chat", 0, 9, span("b", 1, 2)), span("b", 0, 5, parent_id=10**9)
    connection = read(table(whole, orphan, cycle(1), cycle(2), cycle(5)))
    assert connection.sql("SELECT incomplete FROM health").item() == 3


def test_the_note_on_dropped_spans_agrees_with_the_health_view(read):
    totals = [("a", 2), ("a", 5), ("b", 1)]
    resources = ({"service.instance.id": i, "tailgate.dropped_spans": n} for i, n in totals)
    connection = read(*(chats(10, count=1, **resource) for resource in resources))
    assert connection.sql("SELECT dropped_by_senders FROM health").item() == 6
    assert "dropped 6 spans" in store_notes(connection.source)[0]


def test_each_trouble_has_a_remedy_of_its_own_and_the_urgent_come_first():
    assert problems({"lag_s": 0.4, "disk_free_bytes": 5e9, "incomplete": None}) == []
    found = problems(
        {"problem": "disk full", "lag_s": 30, "disk_free_bytes": 0, "set_aside": 1}
        | {"refused_because": dict.fromkeys((SET_ASIDE, EXPIRED, EXCESS, NO_END), 2)}
        | {"dropped_by_senders": 3, "incomplete": 4}
    )
    assert [trouble.is_urgent for trouble in found] == [True] * 3 + [False] * 7
    assert len({trouble.remedy for trouble in found}) == 10


def test_csv_text_stays_one_harmless_cell():
    frame = pl.DataFrame({"=a": ["x;=1", " @b", None], "n": [-1, 2, 3], "l": [[1], [], None]})
    saved = spreadsheet_csv(frame, marked=True).decode()
    assert saved == "\ufeff" + spreadsheet_csv(frame).decode() and '"x;=1",-1,' in saved
    head, first, second, third = csv.reader(io.StringIO(saved[1:]))
    assert (head[0], second[0], third, json.loads(first[2])) == ("'=a", "' @b", ["", "3", ""], [1])


def test_a_proposal_leaves_out_a_rare_step_that_is_slower_than_the_action(read):
    rare = span("chat", 0, 900, span("retry", 0, 890))
    selected = read(chats(10), traffic([rare] * 2)).traffic()
    assert [line.step for line in propose(selected)] == [None]
