import pytest

from tailgate_budgets import Rule
from tailgate_collector.attribution import attribute
from tailgate_collector.span_table import Kind
from tests.support.spans import MS, rows, span, table

REDIS = {"db.system.name": "redis"}


def steps(root, *rules):
    found = attribute(table(root), rules).steps
    columns = found.select("step", "critical_ns", "wall_ns", "calls").rows()
    return {step: (critical / MS, wall / MS, calls) for step, critical, wall, calls in columns}


def actions(*traces):
    return sorted(attribute(table(*traces)).requests["action"])


def test_a_span_takes_the_step_of_its_nearest_named_ancestor_before_any_convention():
    root = span(
        "r",
        0,
        100,
        span("auth", 0, 30, span("GET", 10, 20, attributes=REDIS)),
        span("GET", 30, 50, attributes=REDIS),
        span("query", 50, 90, span("POST", 55, 85), attributes={"db.system": "Qdrant"}),
    )
    assert steps(root) == {
        "other": (10, 10, 1),
        "auth": (30, 30, 1),
        "cache": (20, 20, 1),
        "ann_search": (40, 40, 1),
    }


def test_rules_match_globs_and_nothing_else_is_special():
    root = span("r", 0, 30, span("SELECT (emb).v1", 0, 10), span("SELECT xemb", 10, 30))
    assert set(steps(root, Rule(span="SELECT (emb)*", step="ann_search"))) == {
        "other",
        "ann_search",
        "SELECT xemb",
    }
    assert "ann_search" not in steps(root, Rule(span="SELECT*", service="db*", step="ann_search"))


def test_network_is_only_a_clients_time_around_its_server():
    call = span("call", 0, 100, span("serve", 10, 80, kind=Kind.SERVER), kind=Kind.CLIENT)
    assert steps(span("r", 0, 100, call))["network"] == (30, 30, 1)


def test_wall_time_is_a_union_that_includes_nested_steps():
    root = span("r", 0, 100, span("embed", 0, 60, span("cache", 0, 50)), span("embed", 40, 80))
    assert steps(root)["embed"] == (40, 80, 2)


def test_a_nested_action_is_a_request_and_a_step_of_the_outer_one():
    inner = span("x", 20, 150, span("embed", 30, 50), attributes={"tailgate.action": "search"})
    facts = attribute(table(span("x", 0, 100, inner, attributes={"tailgate.action": "chat"})))
    assert facts.requests.select("action", "duration_ns").rows() == [
        ("chat", 100 * MS),
        ("search", 130 * MS),
    ]
    by_request = facts.steps.select("request", "step", facts.steps["critical_ns"] // MS).rows()
    assert by_request == [
        (0, "other", 20),
        (0, "search", 60),
        (0, "embed", 20),
        (1, "other", 110),
        (1, "embed", 20),
    ]


def test_a_marked_action_replaces_the_root_as_the_request():
    assert actions(span("GET", 0, 9, span("x", 1, 8, attributes={"tailgate.action": "ask"}))) == [
        "ask"
    ]


def test_without_a_root_only_server_and_consumer_spans_are_requests():
    orphans = [rows(span(kind.name, 0, 5, kind=kind, parent_id=2**60)) for kind in Kind]
    assert actions(*orphans) == ["CONSUMER", "SERVER"]


@pytest.mark.parametrize(
    ("name", "route", "action"),
    [
        ("GET", "/items/{id}", "GET /items/{id}"),
        ("HTTP POST", "/ask", "HTTP POST /ask"),
        ("checkout", "/pay", "checkout"),
        ("GET /users/42/orders/7?page=2", None, "GET /users/{id}/orders/{id}"),
        ("job 123e4567-e89b-12d3-a456-426614174000", None, "job {id}"),
        ("sync user_90210", None, "sync user_{id}"),
        ("GET /v2/sha256", None, "GET /v2/sha256"),
    ],
)
def test_action_names(name, route, action):
    assert actions(span(name, 0, 5, attributes={"http.route": route})) == [action]


def test_sampling_weight_comes_from_the_trace_state():
    states = [None, "ot=th:8", "vendor=x,ot=rv:12;th:c", "ot=th:0", "ot=th:zz"]
    traces = (rows(span("r", 0, 1, trace_state=s), at_ms=n) for n, s in enumerate(states))
    assert attribute(table(*traces)).requests["weight"].to_list() == [1, 2, 4, 1, 1]


def test_attributes_of_the_wrong_type_are_ignored():
    odd = {"gen_ai.usage.input_tokens": ["many"], "gen_ai.usage.output_tokens": "7", "cache.hit": 3}
    request = attribute(table(span("r", 0, 1, attributes=odd))).requests
    assert request.select("input_tokens", "output_tokens", "cache_hit").row(0) == (None, 7, None)
