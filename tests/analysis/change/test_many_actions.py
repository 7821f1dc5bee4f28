import polars as pl

from tailgate_analysis.change import compare, comparing, left_out, sides
from tailgate_analysis.gate import check_change, choose_sides
from tailgate_analysis.selection import Selection
from tests.support.spans import span, traffic


def test_the_busiest_and_the_budgeted_are_compared_and_the_rest_counted(read, monkeypatch):
    monkeypatch.setattr(comparing, "MOST_WITHOUT_BUDGET", 2)
    counts = {"busy": 9, "next": 8, "rare": 2, "rarer": 1, "budgeted": 1}
    roots = [span(name, 0, 5) for name, count in counts.items() for _ in range(count)]
    both = pl.concat(
        traffic(roots, release=name, hours_ago=n) for name, n in (("v1", 2), ("v2", 1))
    )
    source = read(both, budgets='[actions.budgeted]\np50 = "1s"').source
    before, after = sides(source, Selection(), "v1", "v2")
    assert {each.action for each in compare(before, after)} == {"busy", "next", "budgeted"}
    assert left_out(before, after) == 2
    gate = check_change(choose_sides(source, Selection(), "v1", "v2"))
    assert "2 rarer actions without a budget were not compared" in gate.summary()
