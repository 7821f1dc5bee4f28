import pytest

from tailgate_budgets import Budget, declared_lines


def test_an_actions_lines_are_read():
    text = "p95=1200 p99.9=3000 max=5e3 ttft:p95=400 time_per_token:p50=2.5"
    assert [(line.label, line.target) for line in declared_lines("chat", None, text)] == [
        ("p95", 1200),
        ("p99.9", 3000),
        ("max", 5000),
        ("ttft p95", 400),
        ("time per token p50", 2.5),
    ]


def test_a_bare_budget_takes_the_default_percentile():
    expected = Budget("chat", "auth", "duration", 99, 20, "ms", "code")
    assert declared_lines("chat", "auth", "budget=20", 99.0) == [expected]


@pytest.mark.parametrize("text", ["budget=20 p95=30", "p95=30 budget=20"])
def test_a_named_percentile_outranks_a_bare_budget(text):
    assert [line.target for line in declared_lines("chat", "auth", text)] == [30]


@pytest.mark.parametrize(
    "junk", ["", "=", "p50", "p50=nan", "p50=inf", "p50=-1", "p50=0", "p0=1", "p101=1", "x:p50=1"]
)
def test_what_cannot_be_read_is_skipped(junk):
    assert [line.label for line in declared_lines("chat", None, f"{junk} p95=1")] == ["p95"]
