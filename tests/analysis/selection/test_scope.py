import re
from datetime import UTC, datetime, timedelta

import pytest

from tailgate_analysis import TailgateError
from tailgate_analysis.selection import Selection, Traffic
from tailgate_analysis.text import parse_moment
from tests.support.spans import span, traffic

ASK = span("ask", 0, 5)


def test_the_window_ends_at_the_newest_past_request_but_a_gates_ends_now(read):
    spans = [traffic([ASK] * count, hours_ago=h) for count, h in ((1, 900), (2, 100), (4, -50))]
    connection = read(*spans)
    shown = connection.traffic().scope
    assert (shown.requests, shown.notes[0][:16]) == (2, "This data is old")
    gated = Traffic(connection.source, Selection(ends_now=True)).scope
    assert gated.requests == 0
    assert "--since all" in gated.notes[0]
    assert connection.traffic(since="all").scope.requests == 7
    assert connection.traffic(since="5d").scope.requests == 2


def test_a_release_is_taken_whole_and_latest_is_the_last_to_appear(read):
    spans = [("v9", 90), ("v10", 60), ("v10", 2), ("v9", 1)]
    connection = read(*(traffic([ASK], release=name, hours_ago=h) for name, h in spans))
    latest = connection.traffic(release="latest").scope
    assert (latest.release, latest.requests) == ("v10", 2)
    with pytest.raises(TailgateError, match="newest first: v10, v9"):
        connection.traffic(release="v11")


def test_environments_are_never_pooled_silently(read):
    connection = read(
        traffic([ASK] * 2, environment="production"),
        traffic([ASK] * 5 + [span("staging only", 0, 1)], environment="staging"),
    )
    assert connection.actions().select("action", "requests").rows() == [
        ("ask", 2),
        ("staging only", 1),
    ]
    assert "leaving out staging" in connection.traffic().notes[0]
    assert len(connection.requests("ask", environment="staging")) == 5
    assert len(connection.requests("ask", environment="all")) == 7


def test_where_narrows_the_requests_and_a_bad_one_is_explained(read):
    connection = read(traffic([ASK, span("ask", 0, 9, attributes={"tier": "pro"})]))
    assert connection.actions(where="attributes ->> 'tier' = 'pro' -- paying")["p50_ms"].item() == 9
    with pytest.raises(TailgateError, match=r"--where.*tier"):
        connection.actions(where="tier = 'pro'")


def test_moments():
    now = datetime(2026, 3, 2, 12, tzinfo=UTC)
    assert parse_moment("2H", now) == parse_moment("2 hours ago", now) == now - timedelta(hours=2)
    assert (
        parse_moment("2026-03-02 13:00+01:00", now) == parse_moment("2026-03-02T12:00Z", now) == now
    )
    for typed in ("01/02/2026", "5", "yesterday", "2026-13-01"):
        with pytest.raises(TailgateError, match="is not a time"):
            parse_moment(typed, now)


def test_silence_is_told_by_the_usual_gaps_and_a_look_at_the_past_is_not(read):
    busy = traffic([span("busy", 0, 5)] * 50, hours_ago=0.5)
    rare = traffic([span("rare", 0, 5)] * 3, hours_ago=1, apart_ms=900_000)
    old = traffic([span("live", 0, 5)], hours_ago=5, release="v1")
    connection = read(busy, rare, old, traffic([span("live", 0, 5)], hours_ago=0, release="v2"))
    assert "This data is old" in connection.traffic("busy").scope.staleness
    assert connection.traffic("rare").scope.staleness is None
    for past in ({"until": "4h"}, {"release": "v1"}):
        scope = connection.traffic("live", **past).scope
        assert (scope.requests, scope.staleness) == (1, None)


@pytest.mark.parametrize("where", ["duration_ms >", "(action = 'a'", "nothing = 1", "action = 'a"])
def test_a_bad_filters_error_quotes_only_what_was_typed(read, where):
    with pytest.raises(TailgateError) as raised:
        read().traffic(where=where)
    assert not {"LIMIT", "SELECT", "LINE"} & set(re.findall(r"\w+", str(raised.value)))
