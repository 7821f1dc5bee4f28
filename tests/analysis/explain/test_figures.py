"""The figures of the Action page, each against its planted truth and against its offered query."""

import math
import random

import pytest

from tailgate_analysis.explain import (
    common_traits,
    compare_cold_starts,
    crowding,
    heat_map,
    histogram,
    model_work,
    over_time,
    overrun,
    series_query,
    split,
)
from tailgate_analysis.explain.overruns import share_out
from tailgate_analysis.selection import attributes as attributes_module
from tailgate_analysis.selection import load_attributes, load_columns
from tailgate_analysis.selection import traffic as traffic_module
from tests.support.spans import span, traffic

BUDGETS = '[actions.chat]\np95 = "2s"\n'
ODD_KEY = "$.it's/~odd"


def chat(number, draw):
    """Prefill takes 0.1 ms a token and decode 5 ms; one tenant's search is 2 s slower."""
    prompt, answer, thought = draw.randrange(500, 3000), draw.randrange(20, 90), number % 20
    cached, tenant, is_cold = 400 * (number % 2), draw.choice("abcd"), number < 3
    began = 300 * is_cold
    found = began + (2010 if tenant == "d" else 10)
    first = found + (prompt - cached) / 10
    end = first + 5 * answer
    usage = {
        "gen_ai.operation.name": "chat",
        "gen_ai.usage.input_tokens": prompt,
        "gen_ai.usage.output_tokens": answer,
        "gen_ai.usage.cache_read.input_tokens": cached,
        "gen_ai.usage.reasoning.output_tokens": thought,
        "gen_ai.response.time_to_first_chunk": (first - found) / 1000,
    }
    search = {"tenant": tenant, "cache.hit": number % 4 == 0} | ({ODD_KEY: "'"} if cached else {})
    return span(
        "chat",
        0,
        end,
        span("ann_search", began, found, attributes=search),
        span("model", found, end, attributes=usage),
        attributes={"faas.coldstart": is_cold, "size": number},
    )


@pytest.fixture
def chats(read):
    draw = random.Random(3)
    return read(traffic([chat(n, draw) for n in range(600)], apart_ms=500), budgets=BUDGETS)


def count(connection, where):
    return connection.sql(f"SELECT count(*) FROM requests WHERE {where}").item()


def test_steps_beyond_their_budgets_are_charged_first_then_those_beyond_their_usual_time():
    times, usual = {"search": 150, "decode": 900, "auth": 30}, {"search": 70, "decode": 840}
    usual["auth"] = 40
    assert share_out(20, times, {"search": 120}, usual) == {"search": 20}
    assert share_out(52, times, {"search": 120}, usual) == pytest.approx(
        {"search": 40, "decode": 12}
    )


def test_the_shares_always_sum_to_the_overrun():
    draw = random.Random(0)
    for _ in range(500):
        times, usual, ceilings = ({s: draw.uniform(0, 99) for s in "abcd"} for _ in range(3))
        target = draw.uniform(1, sum(times.values()))
        scale = draw.choice([0, draw.random()]) * target / sum(usual.values())
        usual = {step: ms * scale for step, ms in usual.items()}
        ceilings = dict(draw.sample(sorted(ceilings.items()), draw.randrange(5)))
        ms = sum(times.values()) - target
        shares = share_out(ms, times, ceilings, usual)
        assert sum(shares.values()) == pytest.approx(ms)
        assert all(0 < share <= times[step] + 1e-9 for step, share in shares.items())


def test_the_overrun_goes_to_the_planted_step(chats):
    selected = chats.traffic()
    found = overrun(selected, "chat", "duration", selected.breakdown("chat"))
    assert sum(found.steps.values()) == pytest.approx(selected.statuses("chat")[0].observed - 2000)
    assert found.steps["ann_search"] > 0.9 * found.ms
    assert overrun(selected, "chat", "ttft", selected.breakdown("chat", metric="ttft")) is None


def test_bars_cells_and_points_agree_with_their_queries_and_links(chats):
    selected = chats.traffic()
    for metric in ("duration", "ttft", "tokens_per_second"):
        found = histogram(selected, "chat", metric, 10)
        assert sum(found.counts) == 600
        assert chats.sql(found.query)["requests"].to_list() == [n for n in found.counts if n]
        assert [count(chats, found.bands.where(band)) for band in range(10)] == found.counts
    assert histogram(selected, "chat", "duration").over == {
        95: count(chats, "duration_ms > 2000") / 600
    }

    found = heat_map(selected, "chat", "duration")
    cells = [(start, found.bands.edges[band], n) for start, band, n in found.cells]
    assert [(at, float(ms), n) for at, ms, n in chats.sql(found.query).rows()] == cells

    series = over_time(selected, "chat", [50, 99.9])
    rows = zip(series.starts, *series.values.values(), series.requests, strict=True)
    assert chats.sql(series_query(selected, "chat", series)).rows() == list(rows)
    assert series.above(99.9, 1) == (len(series.starts),) * 2


def test_the_cost_of_a_token_is_recovered(chats):
    work = model_work(chats.traffic(), "chat")
    assert work.prefill.slope == pytest.approx(0.1) and work.prefill_is_estimate
    assert work.decode.slope == pytest.approx(5)
    assert work.reasoning.slope == 0
    for found in (work.prefill, work.decode, work.reasoning):
        offered = chats.sql(found.query)
        assert offered["p95_ms"].to_list() == pytest.approx([each.p95_ms for each in found.bins])
        assert offered["requests"].to_list() == [each.requests for each in found.bins]
        assert count(chats, found.bins[1].where) == found.bins[1].requests
    shares = chats.sql(
        "SELECT sum(cached_tokens) / sum(input_tokens), sum(reasoning_tokens) / sum(output_tokens) "
        "FROM requests"
    )
    assert (work.cached_share, work.reasoning_share) == pytest.approx(shares.row(0))
    assert [group.share for group in work.cache.groups] == [0.25, 0.75]
    assert [count(chats, group.where) for group in work.prompt_cache.groups] == [300, 300]


def test_a_split_judges_each_value_and_leads_to_its_requests(chats):
    selected = chats.traffic()
    attributes = load_attributes(selected, "chat")
    tenants = split(selected, "chat", attributes, "tenant")
    verdicts = {group.label: group.verdict for group in tenants.groups}
    assert verdicts == {"a": "ok", "b": "ok", "c": "ok", "d": "breach"}
    assert tenants.extremes[0].label == "d"
    sizes = split(selected, "chat", attributes, "size")
    assert [group.label for group in sizes.groups][::3] == ["0 to 149", "450 to 599"]
    assert sizes.extremes is None
    for key in ("tenant", "size", ODD_KEY, "cache_hit", "output_tokens"):
        found = split(selected, "chat", attributes, key)
        assert sum(group.requests for group in found.groups) == 600
        assert all(count(chats, group.where) == group.requests for group in found.groups)
        offered = {row[0]: row[1:] for row in chats.sql(found.query).rows()}
        assert offered == {g.label: (g.observed, g.median_ms, g.requests) for g in found.groups}
    assert split(selected, "chat", load_columns(selected, "chat"), "output_tokens") == found
    assert split(selected, "chat", attributes, "absent").groups == []

    first = common_traits(selected, "chat", attributes).traits[0]
    assert (first.label, first.share_of_slow) == ("tenant = d", 1)
    assert count(chats, first.where(attributes)) == first.requests


def test_a_trait_of_nearly_every_request_comes_last(read):
    def request(number):
        facts = {"code": 500 if number % 10 == 1 else 200, "stream": number % 20 == 0}
        is_slow = facts["stream"] or number % 10 == 2
        return span(
            "chat", 0, (900 if facts["stream"] else 110) if is_slow else 10, attributes=facts
        )

    selected = read(
        traffic(map(request, range(1000))), budgets='[actions.chat]\np95 = "100ms"'
    ).traffic()
    narrow, broad = common_traits(selected, "chat").traits
    assert (narrow.label, broad.label) == ("stream = true", "code = 200")
    assert narrow.excess_explained < broad.excess_explained


def test_a_large_window_is_read_in_part_and_gives_the_same_answers(chats, monkeypatch):
    whole = chats.traffic()
    breakdown, steps = whole.breakdown("chat"), whole.steps("chat")
    monkeypatch.setattr(attributes_module, "MOST_WITH_ATTRIBUTES", 360)
    monkeypatch.setattr("tailgate_sql.read.requests._MOST_TO_SCATTER", 100)
    monkeypatch.setattr(traffic_module, "MOST_IN_DETAIL", 100)
    selected = chats.traffic()
    assert len(selected.sample("chat")) == 600 and not selected.sample("chat").steps
    assert 70 < len(selected.detail("chat")) < 130
    found = common_traits(selected, "chat")
    assert (found.requests, found.traits[0].label) == (360, "tenant = d")
    parts = selected.breakdown("chat").sort("percentile", "step")["critical_ms"].to_list()
    assert parts == pytest.approx(breakdown.sort("percentile", "step")["critical_ms"].to_list())
    assert selected.steps("chat").drop("mean_critical_ms").equals(steps.drop("mean_critical_ms"))


def test_a_cold_start_is_charged_to_the_step_that_it_lengthens(read):
    def request(start_ms):
        cold = {"faas.coldstart": start_ms > 0}
        work = span("load", 0, start_ms), span("auth", start_ms, start_ms + 10)
        return span("chat", 0, start_ms + 10, *work, attributes=cold)

    connection = read(traffic([request(300), *[request(0)] * 20]))
    found = compare_cold_starts(connection.traffic(), "chat")
    assert [(g.requests, g.median_ms) for g in found.groups.groups] == [(1, 310), (20, 10)]
    assert found.largest_difference == ("load", pytest.approx(300))
    assert compare_cold_starts(connection.traffic(where="NOT cold_start"), "chat") is None


def test_requests_wait_once_the_slots_are_full(read):
    def queued(place):
        wait = 100 * (math.ceil(place / 3) - 1)  # three slots, of 100 ms each
        return span("chat", 0, wait + 100, *([span("queue", 0, wait)] if wait else []))

    burst = [queued(place) for place in range(1, 8)]
    connection = read(*(traffic(burst, hours_ago=n, apart_ms=1) for n in range(1, 7)))
    found = crowding(connection.traffic(), "chat")
    waits = [(each.least, each.median_ms) for each in found.relation.bins]
    assert waits == list(enumerate([0, 0, 0, 100, 100, 100, 200], 1))
    assert (found.waits_from, found.busiest.middle) == (4, 7)
    assert connection.sql(found.relation.query).select("at_least", "p50_ms").rows() == waits
    assert count(connection, f"{found.busiest.where} AND duration_ms = 300") == 6
