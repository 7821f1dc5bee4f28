from types import SimpleNamespace

from tailgate_analysis import Connection
from tailgate_analysis.selection import Selection, Source
from tailgate_budgets import Budgets
from tailgate_collector.pipeline.writer import Writer
from tailgate_dashboard.shell import snapshots
from tests.support.spans import span, traffic


def test_a_large_selections_figures_stand_in_until_new_ones_are_ready(store, monkeypatch):
    def arrive():
        Writer(store).write(traffic([span("chat", 0, 10)] * 5))

    def shown():
        return kept.of(Selection(since="all"))

    monkeypatch.setattr(snapshots, "_STALE_SECONDS", 0)
    monkeypatch.setattr(snapshots, "_LARGE_REQUESTS", 7)
    budgets = Budgets()
    connection = Connection(Source(store.client, lambda: budgets))
    context = SimpleNamespace(connection=connection, data_version=lambda: store.version)
    kept, counts = snapshots.Snapshots(context), []
    for _ in range(3):
        arrive()
        counts.append((last := shown()).traffic.scope.requests)
    assert counts == [5, 10, 10]
    last.successor.result()
    assert shown().traffic.scope.requests == 15
