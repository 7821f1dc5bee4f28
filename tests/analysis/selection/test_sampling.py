"""A sample is drawn from the requests that a budget applies to, and never hides a maximum."""

import polars as pl
import pytest

from tailgate_analysis.alerting import evaluate, evaluation
from tailgate_analysis.explain import common_traits, split
from tailgate_analysis.profiles import slow_requests
from tailgate_analysis.selection import Selection, Traffic, attributes, load_attributes
from tailgate_analysis.traces import Listing
from tailgate_analysis.verdicts import dry_run, statuses_of
from tests.support.spans import span, traffic


def chats(durations, **attributes):
    return [
        span("chat", 0, ms, span("search", 0, ms / 2), attributes=attributes) for ms in durations
    ]


def one_slow_among(count, place):
    return traffic(chats(900 if n == place else 100 for n in range(count)), apart_ms=10)


@pytest.mark.parametrize("place", [3, 1000, 1999])
def test_the_monitor_finds_the_one_request_over_a_maximum(read, monkeypatch, place):
    monkeypatch.setattr(evaluation, "MOST_REQUESTS", 100)
    budgets = '[actions.chat]\nmax = "500ms"\nsteps.search = { max = "460ms" }'
    own, step = evaluate(read(one_slow_among(2000, place), budgets=budgets).source).statuses
    assert own.requests < 200
    assert (own.verdict, own.observed) == ("breach", 900)
    assert (step.verdict, step.observed) == ("ok", 450)


def test_a_dry_run_finds_it_in_its_own_stretch(read, monkeypatch):
    monkeypatch.setattr(dry_run, "MOST_IN_DETAIL", 100)
    source = read(one_slow_among(1800, 200)).source
    (line,) = dry_run.DryRun(source, Selection(), 'actions.chat.max = "500ms"').of("chat")
    assert line.now.verdict == "breach"
    assert [status.verdict for status in line.periods] == ["ok", "breach", *["ok"] * 10]


def test_a_group_in_a_sample_does_not_pass_a_maximum(read, monkeypatch):
    monkeypatch.setattr(attributes, "MOST_WITH_ATTRIBUTES", 100)
    spans = traffic(chats([100] * 1000, tier="free"), apart_ms=10)
    selected = read(spans, budgets='actions.chat.max = "500ms"').traffic()
    (group,) = split(selected, "chat", load_attributes(selected, "chat"), "tier").groups
    assert group.verdict == "unclear"


@pytest.mark.parametrize("option", ['where = "duration_ms > 150"', 'service = "admin"'])
def test_a_small_segment_keeps_its_requests(read, option):
    rare = traffic(chats([200] * 90), **{"service.name": "admin"})
    budgets = f'[actions.chat]\np95 = "1s"\n{option}'
    source = read(traffic(chats([100] * 2000), apart_ms=10), rare, budgets=budgets).source
    (status,) = statuses_of(Traffic(source, Selection(at_most=100)))
    assert (status.requests, status.verdict) == (90, "ok")


@pytest.mark.parametrize("varying", ["trace_lo", "trace_hi"])
def test_senders_that_reuse_span_ids_are_sampled_like_any(read, varying):
    spans = traffic([span("chat", 0, 100)] * 2000, apart_ms=10).with_columns(
        **{"trace_lo": pl.lit(7, pl.UInt64), varying: "trace_lo", "span_id": pl.lit(1, pl.UInt64)}
    )
    assert 150 < len(read(spans).traffic().detail("chat", 200)) < 250


@pytest.mark.parametrize(
    ("budgets", "slow"),
    [('p50 = "100ms"\np95 = "350ms"', 50), ('p50 = "100ms"', 300), ("", 20)],
)
def test_traits_and_profiles_call_the_same_requests_slow(read, budgets, slow):
    text = budgets and f"[actions.chat]\n{budgets}"
    selected = read(traffic(chats(range(1, 401))), budgets=text).traffic()
    assert common_traits(selected, "chat").slow == slow
    assert slow_requests(selected, "chat", Listing("chat")).matching == slow
