import json
import subprocess
import sys

import pytest

from tailgate_analysis import connect

SUITE = """
import asyncio, time
import pytest, tailgate

@tailgate.action("chat", p95="30s")
def chat(seconds=0):
    with tailgate.step("ann_search"):
        time.sleep(seconds)

def test_from_code(tailgate_budget):
    for _ in range(100):
        chat()
    tailgate_budget("chat")

def test_too_few(tailgate_budget):
    chat()
    with pytest.raises(AssertionError, match="(?s)unclear.*plain maximum.*max="):
        tailgate_budget("chat")
    tailgate_budget("chat", max="30s")
    with pytest.raises(AssertionError, match="no 'chta' request; it finished: chat"):
        tailgate_budget("chta", max="30s")

def test_breach(tailgate_budget):
    chat(0.02)
    with pytest.raises(AssertionError, match="(?s)max breaks its budget.*% +ann_search"):
        tailgate_budget("chat", max="10ms")
    with pytest.raises(AssertionError, match="ann_search max breaks"):
        tailgate_budget("chat", max="30s", steps={"ann_search": "10ms"})

@pytest.mark.asyncio
async def test_async_from_the_file(tailgate_budget):
    async with tailgate.action("search"):
        await asyncio.sleep(0.02)
    with pytest.raises(AssertionError, match="search max breaks its budget of 10"):
        tailgate_budget("search")
"""


@pytest.mark.slow
def test_the_fixture_asserts_and_its_spans_still_reach_run(cli, budgets, tmp_path):
    (tmp_path / "test_app.py").write_text(SUITE)
    budgets('tail_sampling = { over = "1h", rest = "1%" }\n[actions.search]\nmax = "10ms"')
    result = cli(
        "run", "--db", "kept.duckdb", "--format", "json", "--", sys.executable, "-m", "pytest", "-q"
    )
    assert "4 passed" in result.err, result.err
    rows = json.loads(result.out)["budgets"]
    judged = {row["action"]: (row["requests"], row["verdict"]) for row in rows}
    assert judged == {"chat": (102, "ok"), "search": (1, "breach")}
    labels = connect(tmp_path / "kept.duckdb").sql(
        "SELECT attributes ->> 'test.case.name', weight FROM requests WHERE action = 'search'"
    )
    assert labels.rows() == [("test_app.py::test_async_from_the_file", 1)]


def test_the_plugin_imports_nothing_else_of_ours():
    script = (
        "import sys, pytest; before = set(sys.modules); import tailgate_cli.pytest_plugin;"
        "print(*sorted(set(sys.modules) - before))"
    )
    added = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert added == ["tailgate_cli", "tailgate_cli.pytest_plugin"]
