import pytest

from tailgate_cluster.jobs import compaction, settings
from tailgate_cluster.lake import Entry, File, Kind
from tailgate_sql.read import Filter, Reader
from tests.support.spans import span, traffic

DAY_S = 86_400
LIMITS = '[retention]\nspans = "2d"\nfacts = "4d"\nrollups = "6d"\n[actions.ask]\np95 = "50ms"'


def asks(count, **when):
    return traffic([span("ask", 0, 100, span("auth", 0, 9))] * count, **when)


def left(lake, follower=None):
    client = lake.client(follower)
    counts = Reader(client).counts(Filter(), ()).row(0, named=True)
    spans = lake.value("SELECT count(*) FROM spans")
    return spans, counts["requests"] - counts["expired"], counts["requests"]


@pytest.mark.slow
def test_spans_go_first_then_requests_then_rollups(lake, monkeypatch):
    lake.declare(LIMITS)
    spans = asks(100)
    lake.store(spans[1:], asks(1, hours_ago=-72))
    lake.store(spans[0])
    lake.work()
    assert left(lake) == (202, 101, 101)

    lake.ahead_s = 3 * DAY_S
    lake.work()
    assert left(lake) == (2, 101, 101)  # one is dated ahead
    lake.store(spans[:3])
    assert lake.value("SELECT refused FROM health") == 3

    lake.ahead_s = 4.5 * DAY_S
    lake.work()
    assert left(lake) == left(lake, lake.new_follower()) == (2, 1, 101)
    status = lake.connect().budget_status(since="all").row(0, named=True)
    assert (status["verdict"], status["requests"], status["method"]) == ("breach", 101, "rollups")
    removed = lake.sql("SELECT removed_spans, removed_requests FROM health")
    assert removed == [{"removed_spans": 200, "removed_requests": 100}]

    lake.ahead_s = 12 * DAY_S
    now = settings.time.time()
    monkeypatch.setattr(settings, "time", type("", (), {"time": lambda: now + 12 * DAY_S}))
    lake.work()
    assert left(lake) == left(lake, lake.new_follower()) == (0, 0, 0)
    assert lake.snapshot.groups.is_empty() and lake.snapshot.rows(Kind.INDEX).is_empty()


def test_only_a_stated_size_limits_a_lake_and_the_oldest_spans_go(lake):
    assert lake.budgets.retention.stated_max_bytes == float("inf")
    for _ in range(3):
        lake.store(asks(50))
    lake.ahead_s = 100
    size = lake.snapshot.bytes - 100
    limits = lake.budgets.retention.model_copy(update={"max_bytes": size})
    lake.budgets = lake.budgets.model_copy(update={"retention": limits})
    lake.work("retention")
    assert lake.snapshot.groups["spans"].to_list() == [0, 100, 100]
    assert left(lake) == (200, 150, 150)


def test_compaction_keeps_files_few_and_rewrites_each_row_seldom():
    chain, written = [], 0
    for batch in range(3000):
        chain.append(Entry(Kind.GROUP, (File("spans", "", 0, 400),), batch, batch))
        for run in list(compaction._runs([each for each in chain if each.fill < 0.5], False)):
            rows, at = sum(each.rows("spans") for each in run), chain.index(run[0])
            chain[at : at + len(run)] = [run[0].changed({"spans": File("spans", "", 0, rows)})]
            written += rows
        assert len(chain) < 25
    assert written < 6 * 3000 * 400
