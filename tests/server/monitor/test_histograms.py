from random import Random
from types import SimpleNamespace

import pytest
from prometheus_client.openmetrics.exposition import generate_latest
from prometheus_client.openmetrics.parser import text_string_to_metric_families

from tailgate_analysis.alerting import totals
from tailgate_server.monitor.histograms import Histograms
from tailgate_sql.store import rollups
from tests.dashboard.stores import HOSTILE
from tests.support.spans import span, traffic


def scrape(histograms):
    histograms._totals._new.due = 0
    text = generate_latest(SimpleNamespace(collect=histograms.collect)).decode()
    return [each for family in text_string_to_metric_families(text) for each in family.samples]


def ask(ms):
    return span(HOSTILE, 0, ms, span("auth", 0, ms / 4), span("auth", ms / 2, ms * 0.75))


@pytest.mark.parametrize("is_rolled_up", [False, True])
def test_buckets_agree_with_sql_and_an_exemplar_is_a_request_in_its_bucket(
    read, store, is_rolled_up
):
    rng = Random(0)
    times = [round(rng.lognormvariate(5, 1.5), 1) for _ in range(200)] + [100, 200, 400_000]
    test = span(HOSTILE, 0, 9, attributes={"tailgate.load.run": "r"})
    old, new = traffic(map(ask, times), hours_ago=100), traffic([*map(ask, times), test])
    connection = read(old, new)
    if is_rolled_up:
        assert rollups.step(store, fewest=1)
    samples = scrape(Histograms(connection.source))
    real = "SEMI JOIN (FROM requests WHERE load_run IS NULL) USING (trace_id)"
    for name, query in (
        ("request", f"SELECT trace_id, duration_ms / 1000 FROM requests {real}"),
        ("step", f"SELECT trace_id, wall_ms / 1000 FROM request_steps {real} WHERE step = 'auth'"),
    ):
        seconds, prefix = dict(connection.sql(query).rows()), f"tailgate_{name}_duration_seconds"
        own = [s for s in samples if s.name.startswith(prefix) and s.labels.get("step") != "other"]
        *buckets, count, total = own
        assert (count.value, count.labels["action"]) == (2 * len(times), HOSTILE)
        assert total.value == pytest.approx(sum(seconds.values()), rel=0.005)
        for each in buckets:
            assert each.value == sum(s <= float(each.labels["le"]) for s in seconds.values())
        examples = [each.exemplar for each in buckets if each.exemplar]
        assert len(examples) > 10
        assert all(seconds[x.labels["trace_id"]] == pytest.approx(x.value) for x in examples)


def test_the_cap_keeps_budgets_first_and_then_what_it_has_shown(read, monkeypatch):
    monkeypatch.setattr(totals, "MOST_HISTOGRAMS", 2)
    first = traffic([span("rare", 0, 5)] + [span("old", 0, 5)] * 2 + [span("odd", 0, 5)])
    histograms = Histograms(read(first, budgets='actions.rare.p95 = "1s"').source)
    for _ in range(2):
        *samples, left_out = scrape(histograms)
        assert {each.labels["action"] for each in samples} == {"rare", "old"}
        assert left_out.value >= 1
        read(traffic([span("busy", 0, 5)] * 50))
