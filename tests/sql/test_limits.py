"""The index of traces, and the limit on names."""

from random import Random

import polars as pl

from tailgate_analysis.selection import store_notes
from tailgate_collector.pipeline.writer import Writer
from tailgate_sql.store import names, trace_index
from tests.support.spans import span, table, traffic


def test_a_trace_is_found_wherever_the_index_has_left_it(store, read):
    tg, writer, rng, sent = read(), Writer(store), Random(0), []
    for _ in range(7):
        sent.append(table(*(span("ask", 0, 9, span("auth", 0, 1)) for _ in range(5))))
        writer.write(pl.concat([sent[-1].filter(parent_id=0), rng.choice(sent)]))
        trace_index.extend(store, rng.randrange(1, 12))
    assert len(store.execute("FROM _trace_index")) > 20
    for id_, spans in tg.sql("SELECT trace_id, count(*) FROM spans GROUP BY 1").rows()[::3]:
        assert len(tg.waterfall(id_).bars) == len(tg.sql("FROM trace(?)", [id_])) == spans


def test_names_beyond_the_limit_are_pooled_unless_a_budget_has_them(
    read, store, monkeypatch, caplog
):
    monkeypatch.setattr(names, "MOST_NAMES", 20)
    people = [a + b + "ley" for a in "bcdfghj" for b in "aeiou"]
    jobs = [span(f"mail to {name} now", 0, 9, span(f"find {name}", 0, 5)) for name in people]
    budgets = '[actions.chat]\np50 = "1s"\n[actions."GET *"]\np50 = "1s"'
    tg, writer = read(budgets=budgets), Writer(store)
    writer.budgets = tg.source.budgets
    writer.write(traffic(jobs))
    writer.write(traffic([span(name, 0, 9, span("auth", 0, 1)) for name in ("chat", "GET /a")]))
    actions = dict(tg.sql("SELECT action, count(*) FROM requests GROUP BY 1").rows())
    assert len(actions) == 23
    assert (actions["(other actions)"], actions["chat"], actions["GET (others)"]) == (15, 1, 1)
    steps = dict(tg.sql("SELECT step, sum(critical_ms) FROM request_steps GROUP BY 1").rows())
    assert (steps["(other steps)"], steps["auth"]) == (16 * 5, 2)
    for said in (caplog.text, " ".join(store_notes(tg.source))):
        assert "'mail to {id} now'" in said
        assert "'find {id}'" in said
