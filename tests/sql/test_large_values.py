import json
import time
from random import Random

import duckdb
import polars as pl
import pytest

from tailgate_analysis import connect
from tailgate_budgets.model import Retention
from tailgate_collector.pipeline.writer import Writer, WriteResult
from tailgate_sql.read import Reader
from tailgate_sql.store import Pruner
from tailgate_sql.store.database import ROW_GROUP
from tests.support.spans import rows, span, table


def prompt(seed, length=3000):
    return "".join(Random(seed).choices('ab é"\\\n{}😀', k=length))


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def trace(seed):
    own = {"tier": "pro", "input.value": prompt(seed), "vector": [seed + 0.5] * 400, "n": None}
    events = compact([{"name": "said", "time_ns": 1, "attributes": {"text": prompt(-seed)}}])
    inner = span("llm", 1, 5, attributes={"input.value": prompt("shared")})
    return rows(span("ask", 0, 9, inner, span("auth", 0, 1), attributes=own, events=events))


def stored_texts(store):
    return store.execute("SELECT count(value) FROM _values").item()


def as_sent(spans):
    return {
        f"{id_:016x}": (json.loads(attributes), events and json.loads(events))
        for id_, attributes, events in spans.select("span_id", "attributes", "events").rows()
    }


def as_shown(found):
    return {id_: (json.loads(own), events and json.loads(events)) for id_, own, events in found}


def test_they_are_stored_once_apart_and_shown_whole_everywhere(store, read):
    spans = table(*map(trace, range(1, 4)))
    tg, sent = read(spans), as_sent(spans)
    assert stored_texts(store) == 4
    assert store.execute("SELECT max(strlen(attributes)) FROM _spans").item() < 200
    query = "SELECT span_id, attributes, events FROM spans"
    assert as_shown(tg.sql(query).rows()) == sent
    exported = pl.concat(Reader(store.client).exported_spans(None))
    assert as_shown(exported.select("span_id", "attributes", "events").rows()) == sent
    for requests in (tg.requests(since="all"), tg.sql("FROM requests")):
        for id_, own in requests.select("span_id", "attributes").rows():
            assert json.loads(own) == sent[id_][0]
    bars = tg.waterfall(requests["trace_id"][0]).bars
    assert all(json.loads(bar.span["attributes"]) == sent[bar.span_id][0] for bar in bars)
    for where in ("length(attributes->>'input.value') = 3000", "strlen(attributes) > 3000"):
        assert tg.traffic(since="all", where=where).scope.requests == 3
    store.close()
    with duckdb.connect(store.path, read_only=True) as plain:
        assert as_shown(plain.execute(query).fetchall()) == sent
    assert len(connect(store.path).sql(f"FROM trace('{requests['trace_id'][0]}')")) == 3


def test_late_spans_repeats_and_rebuilds_write_none_again_and_retention_removes_them(store):
    writer, spans = Writer(store), table(trace(1))
    writer.write(spans[:2])
    written = store.setting("next_value")
    assert writer.write(spans) == WriteResult(new=1, duplicates=2)
    writer.use_rules([], force=True)
    while writer.rebuild_some() is not None:
        pass
    assert store.setting("next_value") == written
    assert as_shown(
        store.execute("SELECT span_id, attributes, events FROM spans").rows()
    ) == as_sent(spans)
    for days, left in ((15, 1), (91, 0)):  # a request keeps its own
        pruner = Pruner(store)
        while pruner.remove_some(Retention(), time.time() + days * 86_400):
            pass
        assert stored_texts(store) == left
    assert store.execute("FROM _values").is_empty()


@pytest.mark.parametrize("late", [False, True])
def test_rules_and_conventions_still_read_them(read, late):
    tool = {"openinference.span.kind": "TOOL", "tool.name": "find"}
    calls = [
        span("find", n, n + 1, attributes=tool | {"input.value": prompt(seed)})
        for n, seed in enumerate((1, 2, 1))
    ]
    asking = span("work", 4, 8, attributes={"input.value": prompt(1) + " translate"})
    spans = table(span("ask", 0, 9, *calls, asking, span("auth", 8, 9)))
    rule = '[[rules]]\nspan = "*"\nattributes = { "input.value" = "* translate" }\nstep = "mt"'
    tg = read(*([spans[:-1], spans[-1:]] if late else [spans]), budgets=rule)
    assert tg.sql("SELECT critical_ms FROM request_steps WHERE step = 'mt'").item() == 4
    repeated = tg.sql("SELECT repeated FROM tool_calls ORDER BY started_at")
    assert repeated.to_series().to_list() == [False, False, True]
    assert as_shown(tg.sql("SELECT span_id, attributes, events FROM spans").rows()) == as_sent(
        spans
    )


def test_many_values_in_one_write_fill_whole_row_groups_and_come_back(store, read):
    sent = [f"{n} " * 20_000 for n in range(100, 340)]
    tg = read(table(*(span("ask", 0, 5, attributes={"input.value": text}) for text in sent)))
    assert store.execute("SELECT count(*) FROM _values").item() == ROW_GROUP
    shown = tg.sql("SELECT attributes ->> 'input.value' FROM spans ORDER BY 1")
    assert shown.to_series().to_list() == sent
