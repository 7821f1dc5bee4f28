from collections import Counter
from random import Random

import pytest

from tailgate_analysis import TailgateError, connect
from tailgate_analysis.traces import NoRequest, viewer_link
from tests.collector.attribution.random_traces import random_traces
from tests.collector.attribution.test_calls import call
from tests.support.spans import span, table


def test_the_bars_carry_the_stored_critical_times(read):
    connection = read(random_traces(Random(0), 12, models=True))
    for trace_id, duration in connection.sql("SELECT trace_id, duration_ms FROM requests").rows():
        bars = connection.waterfall(trace_id).bars
        assert sum(bar.critical_ms for bar in bars) == pytest.approx(duration)
        for bar in (bar for bar in bars if bar.span):
            with_phases = sum(b.critical_ms for b in bars if b.span_id == bar.span_id)
            assert with_phases == pytest.approx(bar.span["critical_ms"])


@pytest.mark.parametrize("trace_id", ["abc", "'; DROP TABLE _spans"])
def test_an_unknown_trace_is_explained(read, trace_id):
    with pytest.raises(TailgateError, match="id"):
        read().waterfall(trace_id)


def test_a_trace_is_found_by_each_way_of_writing_its_id(cli, tmp_path):
    digits, uuid = "0af7651916cd43dd8448eb211c80319c", "1af76519-16cd-43dd-8448-eb211c80319c"
    stored = [digits, uuid, "Request-7", "0", "00ab"]
    lines = (f"{each},ask,2026-01-01T00:00:00Z,{ms}" for ms, each in enumerate(stored, 1))
    (tmp_path / "t.csv").write_text("\n".join(["trace_id,name,start,duration_ms", *lines]))
    assert cli("import", "t.csv").code == 0
    header = f"00-{digits}-b7ad6b7169203331-01"
    copied = [f"0x{digits}", f' "{digits.upper()}" ', header, f"traceparent: {header}"]
    connection = connect(tmp_path / "tailgate.duckdb")
    found = [connection.waterfall(each).request["duration_ms"] for each in (*stored, *copied)]
    assert found == [1, 2, 3, 4, 5, 1, 1, 1, 1]


def test_a_trace_without_a_request_says_so(read):
    connection = read(table(span("db", 0, 5, parent_id=99, kind=3)))
    with pytest.raises(NoRequest, match=r"1 span \(db\) but no request"):
        connection.waterfall(connection.sql("SELECT trace_id FROM spans").item())


def test_a_nested_action_has_its_own_critical_path(read):
    def action(name, *rest):
        return span(name, *rest, attributes={"tailgate.action": name})

    aside = action("inner", 10, 60, span("auth", 10, 20), call(20, 55, 100))
    connection = read(table(action("outer", 0, 100, aside, span("rerank", 0, 100))))
    ids = connection.sql("SELECT trace_id, span_id FROM requests WHERE action = 'inner'").row(0)
    found = connection.waterfall(*ids)
    assert [each["action"] for each in found.in_trace] == ["outer", "inner"]
    by_step = Counter()
    for bar in found.bars:
        by_step[bar.step] += bar.critical_ms
    stored = connection.sql("SELECT step, critical_ms FROM request_steps WHERE action = 'inner'")
    assert dict(+by_step) == pytest.approx(dict(+Counter(dict(stored.rows()))))
    assert by_step["auth"] == 10


def test_the_link_to_another_viewer_is_filled_in_or_refused(read):
    template = "https://v.example/?q={%22id%22:%22{trace_id}%22}&to={end_ms}"
    connection = read(table(span("ask", 5, 25)), budgets=f'trace_url = "{template}"')
    request = connection.requests().row(0, named=True)
    wanted = f"https://v.example/?q={{%22id%22:%22{request['trace_id']}%22}}&to=26"
    assert viewer_link(connection.source.budgets(), request) == wanted
    for typed in ("javascript:{trace_id}", "https://v.example/{traceId}", "https://v.example/"):
        with pytest.raises(TailgateError, match="trace_url"):
            read(budgets=f'trace_url = "{typed}"')
