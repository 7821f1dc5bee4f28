from tailgate_collector.attribution import attribute
from tests.collector.attribution.test_model_calls import call
from tests.support.spans import MS, span, table

LOST = {"tailgate.race_loser": True, "tailgate.cancelled": True}


def step(name, start, end, *children):
    return span(name, start, end, *children, attributes={"tailgate.step": name})


def facts_of(*children):
    facts = attribute(table(span("ask", 0, 1000, *children)))
    times = facts.steps.select("step", "critical_ns", "wall_ns").rows()
    steps = {name: (critical / MS, wall / MS) for name, critical, wall in times if wall}
    return steps, facts.requests.row(0, named=True)


def test_a_loser_that_runs_on_adds_nothing_to_its_step():
    first = span("search", 0, 300, step("search", 0, 990), attributes=LOST)
    second = span("search", 200, 300, step("search", 200, 300))
    steps, _ = facts_of(step("search", 0, 300, first, second), step("rerank", 300, 900))
    assert steps == {"search": (300, 300), "rerank": (600, 600), "other": (100, 100)}


def test_the_first_token_is_the_winners_and_tokens_are_those_of_both():
    late = call(0, 1000, first_token=950, tokens=1)
    first = span("answer", 0, 300, late, attributes=LOST)
    second = span("answer", 200, 900, call(200, 900, first_token=100, tokens=7))
    steps, request = facts_of(span("answer", 0, 900, first, second))
    assert steps["prefill"] == (300, 300) and steps["decode"] == (600, 600)
    assert (request["ttft_ns"], request["time_per_token_ms"]) == (300 * MS, 100)
    assert (request["model_calls"], request["output_tokens"]) == (2, 8)
