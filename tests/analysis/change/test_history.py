from datetime import timedelta
from random import Random

import pytest

from tailgate_analysis.alerting import AlertState, advance, evaluate
from tailgate_analysis.change import (
    as_it_runs,
    history_after,
    identities,
    other_findings,
    regressions,
    why_none,
)
from tailgate_analysis.selection import outside_window
from tailgate_sql.store import alerts
from tests.dashboard.stores import chat
from tests.support.spans import traffic

TIGHT, LOOSE = (f'window = "1h"\nactions.chat.p95 = "{ms}ms"' for ms in (300, 900))


def chats(ms, hours_ago, count=300, **labels):
    rng = Random(hours_ago)
    times = (ms * rng.uniform(0.9, 1.1) for _ in range(count))
    return traffic(map(chat, times), hours_ago=hours_ago, apart_ms=1000, **labels)


def remember(store, selected):
    found = regressions(selected)
    alerts.remember_findings(store, identities(found), history_after(selected, found))
    assert history_after(selected, found) is None
    return found


@pytest.mark.parametrize("release", ["v2", "v1"])
def test_a_breach_keeps_its_regression_after_the_onset_has_left_the_window(read, release):
    later = (chats(400, hours, release=release) for hours in (29.9, 0.5))
    connection = read(chats(50, 30, release="v1"), *later, budgets=TIGHT)
    (found,) = regressions(connection.traffic())
    assert (found.root_cause.step, found.recovered_at) == ("ann_search", None)
    assert connection.sql("SELECT id FROM regressions").item() == found.id
    assert outside_window(connection.traffic()).startswith("Outside this window: 600 more requests")


def test_a_breach_with_no_onset_is_not_passed_over(read):
    selected = read(chats(400, 0.5), budgets=TIGHT).traffic()
    assert why_none(selected) == "No regression found, but chat is over budget."


@pytest.mark.parametrize("keeps_baseline", [True, False])
@pytest.mark.slow
def test_a_finding_within_budget_stays_open_until_it_recovers(read, store, keeps_baseline):
    (first,) = remember(store, read(chats(50, 30), chats(400, 29.9), budgets=LOOSE).traffic())
    connection = read(chats(400, 20), chats(400, 10), budgets=LOOSE)
    if not keeps_baseline:
        store.execute("DELETE FROM _requests WHERE started_at < now() - INTERVAL 25 HOUR")
    assert remember(store, connection.traffic()) == [first]
    assert regressions(connection.traffic(where="model IS NULL")) == []

    connection = read(chats(50, 0.5, 500), budgets=LOOSE)
    (ended,) = remember(store, connection.traffic(last=timedelta(minutes=3)))
    assert (ended.id, "It recovered" in ended.summary) == (first.id, True)
    later = read(chats(50, 0.1), budgets=LOOSE).traffic(last=timedelta(minutes=3))
    assert (regressions(later), other_findings(later, [])) == ([], [ended])


@pytest.mark.slow
@pytest.mark.parametrize(("budgets", "kinds"), [(LOOSE, set()), (TIGHT, {"regression"})])
def test_an_old_finding_alerts_only_if_it_breaks_a_budget(read, store, budgets, kinds):
    remember(store, read(chats(50, 30), chats(400, 29.9), budgets=budgets).traffic())
    evaluation = evaluate(read(chats(400, 10), chats(400, 0.5), budgets=budgets).source)
    advance(state := AlertState(), evaluation)
    assert len(evaluation.findings) == 1
    assert {each.kind for each in state.open.values()} & {"regression"} == kinds


@pytest.mark.parametrize("release", ["v2", "v1"])
@pytest.mark.slow
def test_a_what_if_replays_the_action_as_it_runs_now(read, release):
    before = chats(50, 0.8, 1500, release="v1")
    connection = read(before, chats(400, 0.38, 300, release=release), budgets=TIGHT)
    narrowed, why = as_it_runs(connection.traffic(), "chat")
    assert 290 <= narrowed.count("chat") <= 300
    assert ("release v2" if release == "v2" else "requests since") in why
    assert narrowed.as_options()[0] == ("--release" if release == "v2" else "--since")
    assert as_it_runs(connection.traffic(since="all"), "chat")[1] is None


def test_a_release_that_was_rolled_back_is_not_what_runs_now(read):
    turns = (("v1", 0.8, 300), ("v2", 0.7, 300), ("v1", 0.6, 100))
    selected = read(*(chats(50, ago, count, release=name) for name, ago, count in turns)).traffic()
    assert as_it_runs(selected, "chat") == (selected, None)


@pytest.mark.slow
def test_a_lucky_run_of_requests_is_no_recovery(read, store):
    def tail(hours_ago, count, one_in):
        roots = (chat(50 + n % 7 if n % one_in else 600) for n in range(1, count + 1))
        return traffic(roots, hours_ago=hours_ago, apart_ms=500)

    budgets = 'window = "1h"\nactions.chat.p99 = "900ms"'
    onset = read(tail(30, 2000, 9999), tail(29.7, 2000, 30), budgets=budgets)
    (first,) = remember(store, onset.traffic())
    later = read(tail(20, 2000, 30), tail(19.7, 200, 90), budgets=budgets)
    assert regressions(later.traffic()) == [first]
    (ended,) = regressions(read(tail(10, 2000, 9999), budgets=budgets).traffic())
    assert ended.recovered_at
