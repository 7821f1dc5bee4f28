import json
import random

import pytest

from tailgate_analysis import TailgateError
from tailgate_analysis.alerting import evaluate
from tailgate_analysis.gate import Outcome, check_budgets
from tailgate_analysis.selection import Selection, Traffic
from tailgate_analysis.verdicts import DryRun, statuses_of
from tailgate_budgets import parse
from tests.support.spans import rows, span, table, traffic

CHAT = '[actions.chat]\np95 = "1s"\n'
ENTERPRISE = """
[actions.chat.segments.enterprise]
where = "attributes->>'tier' = 'enterprise'"
p95 = "300ms"
"""


def chats(count, ms, name="chat", **attributes):
    return [span(name, 0, ms, attributes=attributes) for _ in range(count)]


def mixed(*lists):
    requests = [request for each in lists for request in each]
    random.Random(1).shuffle(requests)
    return requests


def verdicts(connection, key="segment"):
    return dict(connection.sql(f"SELECT {key}, verdict FROM budget_status").rows())


def outcome(connection):
    return check_budgets(connection.traffic()).outcome


def test_a_slow_tier_cannot_hide_in_the_total(read, store, cli, tmp_path):
    requests = mixed(chats(500, 200, tier="free"), chats(80, 600, tier="enterprise"))
    connection = read(traffic(requests), budgets=CHAT + ENTERPRISE)
    assert verdicts(connection) == {None: "ok", "enterprise": "breach"}
    evaluation = evaluate(connection.source)
    assert {burn.budget.segment for burn in evaluation.burns if burn.long.bad} == {"enterprise"}
    tried = DryRun(connection.source, Selection(), CHAT + ENTERPRISE).of("chat")
    assert [bool(line.breaches) for line in tried] == [False, True]
    store.close()
    (tmp_path / "budgets.toml").write_text(CHAT + ENTERPRISE)
    result = cli("check")
    assert (result.code, "chat enterprise p95" in result.out) == (1, True)
    lines = json.loads(cli("check", "--format", "json").out)["budgets"]
    assert [(row["segment"], row["requests"]) for row in lines] == [(None, 580), ("enterprise", 80)]


def test_a_segment_without_requests_holds_up_the_gate_unless_it_is_optional(read):
    assert outcome(read(traffic(chats(100, 200)), budgets=CHAT + ENTERPRISE)) is Outcome.UNCLEAR
    assert outcome(read(budgets=CHAT + ENTERPRISE + "optional = true")) is Outcome.PASS


def test_a_segment_is_within_its_action_s_condition(read):
    requests = chats(90, 100, tier="enterprise") + chats(90, 900, tier="enterprise", test=True)
    text = CHAT + """where = "attributes->>'test' IS NULL"\n""" + ENTERPRISE
    connection = read(traffic(requests), budgets=text)
    assert verdicts(connection) == {None: "ok", "enterprise": "ok"}
    assert "requests where attributes->>'test' IS NULL" in statuses_of(connection.traffic())[0].note


@pytest.mark.parametrize("key", ["region", "cloud.region", "service"])
def test_each_value_is_judged_alone_and_a_rare_one_does_not_hold_up_the_gate(read, key):
    def place(name, requests):
        return traffic(requests, **{"cloud.region": name, "service.name": name})

    text = CHAT + f'per = ["{key}"]'
    connection = read(place("us", chats(900, 200)), place("ap", chats(3, 200)), budgets=text)
    assert verdicts(connection) == {None: "ok", f"{key}=us": "ok", f"{key}=ap": "unclear"}
    assert outcome(connection) is Outcome.PASS
    assert f"unclear without more requests ({key}=ap)" in statuses_of(connection.traffic())[0].note
    connection = read(place("eu", chats(5, 3000)), budgets=text)
    assert (verdicts(connection)[f"{key}=eu"], outcome(connection)) == ("breach", Outcome.FAIL)
    assert len(connection.sql("FROM budgets")) == 4


def test_services_that_use_the_same_span_ids_at_the_same_time_are_told_apart(read):
    def sent(service, ms):
        resource = {"service.name": service}
        return table(
            *(rows(span("chat", 0, ms, span_id=1), at_ms=n, resource=resource) for n in range(80))
        )

    connection = read(sent("web", 20), sent("admin", 2000), budgets=CHAT + 'per = ["service"]')
    assert verdicts(connection) == {None: "breach", "service=web": "ok", "service=admin": "breach"}


def test_many_values_at_their_ceiling_raise_no_false_breach(read):
    rng = random.Random(3)
    requests = [
        span("chat", 0, 2000 if rng.random() < 0.05 else 500, attributes={"tenant": f"t{n % 150}"})
        for n in range(150 * 80)
    ]
    found = verdicts(read(traffic(requests, apart_ms=10), budgets=CHAT + 'per = ["tenant"]'))
    assert len(found) == 151
    assert "breach" not in found.values()


def test_a_rare_value_survives_sampling(read):
    requests = mixed(chats(2000, 100, tier="free"), chats(8, 5000, tier="gold"), chats(5, 100))
    source = read(traffic(requests), budgets=CHAT + 'per = "tier"').source
    found = statuses_of(Traffic(source, Selection(at_most=200)))
    assert [(each.budget.segment, each.requests) for each in found[2:]] == [
        ("tier=gold", 8),
        ("tier=(none)", 5),
    ]
    assert found[2].verdict == "breach"


def test_a_key_that_no_request_has_does_not_pass(read):
    connection = read(traffic(chats(100, 100, tier="a")), budgets=CHAT + 'per = ["teir"]')
    assert outcome(connection) is Outcome.UNCLEAR
    assert "The nearest is 'tier'" in statuses_of(connection.traffic())[1].note


def test_each_match_of_a_pattern_is_judged_alone_and_the_closest_name_wins(read):
    text = """
    actions."GET /*".p95 = "10ms"
    actions."GET /api/*".p95 = "300ms"
    actions."GET /api/slow".p95 = "2s"
    actions."PUT /api/*".p95 = "1s"
    """
    times = {"GET /api/a": 100, "GET /api/b": 900, "GET /api/slow": 900, "POST /x": 5}
    requests = [each for name, ms in times.items() for each in chats(80, ms, name)]
    connection = read(traffic(requests), budgets=text)
    assert verdicts(connection, "action") == {
        "GET /api/a": "ok",
        "GET /api/b": "breach",
        "GET /api/slow": "ok",
        "PUT /api/*": "no_data",
    }
    assert "matches no action" in statuses_of(connection.traffic())[-1].note


def test_a_name_that_really_has_a_star_is_no_pattern(read):
    requests = chats(80, 100, "GET /files/*") + chats(80, 900, "GET /files/big")
    connection = read(traffic(requests), budgets='actions."GET /files/*".p95 = "300ms"')
    assert verdicts(connection, "action") == {"GET /files/*": "ok"}


@pytest.mark.parametrize(("window", "requests"), [("1h", 100), ("3d", 300)])
def test_an_action_s_window_replaces_the_file_s_but_not_one_that_is_asked_for(
    read, window, requests
):
    ages = (traffic(chats(100, 100), hours_ago=hours) for hours in (0.1, 5, 50))
    connection = read(*ages, budgets=CHAT + f'window = "{window}"')
    assert connection.budget_status()["requests"].item() == requests
    assert connection.budget_status(since="10h")["requests"].item() == 200


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('segments.a = { p95 = "1s" }', "selects no requests of its own"),
        ('segments.a = { where = "true" }', "has no budget"),
        ('segments.a = { where = "true", p95 = "1s", wher = 1 }', "did you mean where"),
        ('segments.a = { where = "true", segments = {} }', "has no segments"),
        ("per = []", "expected a list"),
        ("model_calls = { p95 = 2.5 }", "is not a count"),
        ("steps.a = { cals = 2 }", "did you mean calls"),
    ],
)
def test_mistakes(text, words):
    with pytest.raises(TailgateError, match=words):
        parse(CHAT + text)


def test_a_bad_condition_names_its_segment(read):
    connection = read(traffic(chats(1, 1)), budgets=CHAT + ENTERPRISE.replace("attributes", "nope"))
    with pytest.raises(TailgateError, match="`where` of the segment 'enterprise' of the action"):
        connection.budget_status()
