from random import Random

import pytest

from tailgate_analysis.explain import agent_work
from tailgate_analysis.selection import Selection, Traffic
from tests.collector.attribution.test_calls import call, tool
from tests.support.spans import span, traffic


def agent(turns, jitter=1.0, **columns):
    steps = []
    for turn in range(turns):
        asked, answered, done = ((turn * 100 + ms) * jitter for ms in (0, 80, 90))
        steps += [call(asked, answered, 100), tool("look_up", answered, done)]
    return span("agent", 0, turns * 100 * jitter, *steps, **columns)


def test_sampled_requests_count_by_their_weight_and_the_queries_run(read):
    store = read(traffic([agent(1), agent(2, trace_state="ot=th:c")]))
    found = Traffic(store.source, Selection())
    work = agent_work(found, "agent")
    assert [(t.share, t.model_ms, t.tools_ms) for t in work.turns] == [(1, 80, 10), (0.8, 80, 10)]
    assert [(t.ms_per_request, t.repeat_rate) for t in work.tools] == [(18, None)]
    assert (work.repeats.compared, work.repeats.unknown) == (0, 3)
    queries = found.chart_queries("agent")
    assert store.sql(queries.turns()).rows() == [(1, 80, 100, 2), (2, 80, 100, 1)]
    assert store.sql(queries.tools()).rows() == [("look_up", 15, 10, 10, 3, None)]


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        ([2], [2, 3, 2, 3, 2], "one more turn in about 40% of requests (2 to 2.4 model calls"),
        ([1, 2, 3, 4], [2, 3, 4, 5], "one more turn in about 100% of requests"),
        ([2], [2, 2, 2, 5], "3 more turns in about 25% of requests"),
    ],
)
def test_a_regression_can_be_more_turns(read, before, after, said):
    rng = Random(0)
    releases = (
        traffic(
            [agent(turns[n % len(turns)], rng.uniform(0.95, 1.05)) for n in range(200)],
            release=name,
            hours_ago=age,
        )
        for turns, name, age in ((before, "v1", 2), (after, "v2", 1))
    )
    found = read(*releases).compare("v1", "v2").row(0, named=True)
    assert (found["verdict"], found["root_cause"]["cause"]) == ("regression", "more_calls")
    assert said in found["summary"]
