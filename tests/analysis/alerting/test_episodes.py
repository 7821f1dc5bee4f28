from dataclasses import replace
from datetime import UTC, datetime, timedelta

import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from tailgate_analysis.alerting import AlertState, Evaluation, advance, evaluate, notifications_for
from tailgate_analysis.alerting.burn import Burn, Window
from tailgate_analysis.change import Finding
from tailgate_analysis.selection import Scope
from tailgate_analysis.verdicts import WORST_FIRST, Status
from tailgate_budgets import Budget, Budgets
from tailgate_budgets.model import Destination
from tailgate_sql.read import Filter
from tests.support.spans import span, traffic

START = datetime(2026, 1, 1, tzinfo=UTC)
P95 = Budget("ask", None, "duration", 95.0, 100.0, "ms", "file")
HOOK = Destination(name="hook", type="webhook")
COUNTS = pl.DataFrame({"action": ["ask"], "simulated": [False]})
MOMENTS = ("started_at", "baseline_from", "baseline_until", "candidate_from", "candidate_until")
FINDING = Finding(
    **dict.fromkeys(MOMENTS, START),
    action="ask",
    metric="duration",
    percentile=95,
    id="one",
    kind="jump",
    release=None,
    tail_only=False,
    breaks_budget=True,
)


def messages(*evaluations, minutes_apart=1):
    """What a webhook hears of these evaluations, with a restart before each."""
    state, heard = AlertState(), []
    for index, seen in enumerate(evaluations):
        now = START + timedelta(minutes=index * minutes_apart)
        scope = Scope(
            Filter(since=now - timedelta(days=1), until=now), COUNTS, None, None, (), None
        )
        state = AlertState.model_validate_json(state.model_dump_json())
        heard += notifications_for(
            HOOK, state, advance(state, Evaluation(now, Budgets(), scope, **seen)), now
        )
    return heard


def outcomes(*evaluations, **options):
    return [m.alerts[0].outcome or m.alerts[0].kind for m in messages(*evaluations, **options)]


def verdict(word):
    return {"statuses": [Status(P95, word)]}


def burn(long, short):
    windows = (
        Window(0, 0, None, None) if rate is None else Window(100, rate * 5, rate / 20, rate)
        for rate in (long, short)
    )
    return {"burns": [Burn(P95, Budgets().burn_rates[0], *windows)]}


def found(**changes):
    return {"findings": [replace(FINDING, **changes)]}


@given(st.lists(st.sampled_from(WORST_FIRST), max_size=12))
def test_unclear_changes_nothing_and_every_end_follows_its_start(words):
    sent = outcomes(*map(verdict, words))
    assert sent == outcomes(*(verdict(word) for word in words if word != "unclear"))
    assert all((word == "breach") == (index % 2 == 0) for index, word in enumerate(sent))


def test_silence_is_no_recovery():
    assert outcomes(verdict("breach"), verdict("no_data")) == ["breach", "no_data"]
    assert outcomes(burn(8, 8), burn(2, None), burn(None, None)) == ["burn_rate", "no_data"]
    assert outcomes(verdict("breach"), {"problems": {"ask": "a fault"}}) == ["breach"]


def test_a_burn_needs_both_windows_and_does_not_flap():
    assert outcomes(burn(8, 2), burn(2, 8)) == []
    assert outcomes(burn(7, 7), burn(5, 5), burn(7, 7), burn(7, 0)) == ["burn_rate", "recovered"]


def test_a_regression_is_called_recovered_only_if_it_did():
    assert outcomes(found(), found(recovered_at=START), found()) == ["regression", "recovered"]
    assert outcomes(found(), {}, found(), found(id="renamed")) == ["regression"]
    assert outcomes(found(), {}, {}, found(), minutes_apart=20) == ["regression", "withdrawn"]
    assert outcomes(found(), {}, minutes_apart=1500) == ["regression", "left_window"]
    assert outcomes(found(recovered_at=START)) == []


def test_one_event_is_one_story_and_its_end_says_what_remains():
    rest = burn(8, 8) | verdict("breach")
    recovered = found(recovered_at=START) | burn(7, 0) | verdict("breach")
    evaluations = [found(), found() | burn(8, 8), found() | rest, recovered, verdict("ok")]
    assert outcomes(*evaluations) == ["regression", "recovered", "recovered"]
    assert [alert.kind for alert in messages(*evaluations)[1].still_firing] == ["breach"]


def test_a_new_burn_is_news_under_an_old_breach():
    evaluations = verdict("breach"), verdict("breach") | burn(8, 8)
    assert outcomes(*evaluations, minutes_apart=120) == ["breach", "burn_rate"]


def test_burn_rates_give_no_credit_for_quick_failures_and_need_a_count(read):
    roots = [span("ask", 0, 300)] * 10 + [span("ask", 0, 50)] * 10
    spans = traffic(roots + [span("ask", 0, 1, status=2)] * 80, hours_ago=0.02)
    connection = read(spans, budgets='[actions.ask]\np95 = "100ms"\nmax_errors = "10%"')
    slow, _, failing, _ = evaluate(connection.source).burns
    assert (slow.long, slow.is_firing) == (Window(20, 10, 0.5, 10), False)
    assert (failing.long, failing.is_firing) == (Window(100, 80, 0.8, 8), True)
