import gzip
import json
from random import Random

import polars as pl
import pytest

from tests.support.otlp import as_json, otlp_spans


@pytest.fixture
def imported(cli, tmp_path):
    """400 requests from last month, spread evenly up to 100 ms."""
    rng = Random(1)
    spans = otlp_spans([rng.uniform(1, 100) for _ in range(400)], hours_ago=700, step="SELECT v")
    (tmp_path / "traces.json.gz").write_bytes(gzip.compress(as_json(spans)))
    result = cli("import", "traces.json.gz")
    assert (result.code, "800 new" in result.out) == (0, True)
    return cli


def budget(tmp_path, text):
    (tmp_path / "budgets.toml").write_text(text)


def test_importing_twice_changes_nothing(imported):
    before = imported("report", "--format", "json").out
    summary = json.loads(imported("import", "traces.json.gz", "--format", "json").out)
    assert (summary["read"], summary["new"], summary["merged"]) == (800, 0, 800)
    assert imported("report", "--format", "json").out == before


@pytest.mark.parametrize(("ceiling", "code"), [("200ms", 0), ("50ms", 1), ("95ms", 3)])
def test_the_gate_exits_by_verdict_and_never_passes_old_data(imported, tmp_path, ceiling, code):
    budget(tmp_path, f'[actions.ask]\np95 = "{ceiling}"')
    result = imported("check", "--since", "all", "--format", "json")
    assert result.code == code
    assert json.loads(result.out)["budgets"][0]["requests"] == 400
    stale = imported("check")
    assert (stale.code, "--since all" in stale.err) == (3, True)


def test_allow_unclear_needs_the_observed_value_within_budget(imported, tmp_path):
    p95 = json.loads(imported("report", "--format", "json").out)["actions"][0]["p95_ms"]
    for ceiling, code in ((p95 + 0.1, 0), (p95 - 0.1, 3)):
        budget(tmp_path, f'[actions.ask]\np95 = "{ceiling}ms"')
        assert imported("check", "--since", "all", "--allow-unclear").code == code


@pytest.mark.parametrize(
    ("more", "code"),
    [
        ('steps."SELECT v" = "10ms"', 1),
        ('steps."SELECT v" = "47.5ms"', 0),
        ('[actions.rare]\np95 = "1s"', 3),
        ('[actions.rare]\np95 = "1s"\noptional = true', 0),
    ],
)
def test_steps_and_silent_actions_at_the_gate(imported, tmp_path, more, code):
    budget(tmp_path, f'[actions.ask]\np95 = "200ms"\n{more}')
    assert imported("check", "--since", "all").code == code


def test_init_proposes_budgets_that_hold_and_overwrites_nothing(imported, tmp_path):
    assert "tailgate init" in imported("report").out
    assert imported("init").code == 0
    assert imported("check", "--since", "all").code == 0
    budget(tmp_path, "# mine")
    assert imported("init").code == 2
    assert imported("init", "--force").code == 0
    assert (tmp_path / "budgets.toml.bak").read_text() == "# mine"


def test_a_reader_given_other_rules_asks_for_a_rebuild(imported, tmp_path):
    budget(tmp_path, '[[rules]]\nspan = "SELECT*"\nstep = "ann_search"')
    before = (tmp_path / "tailgate.duckdb").read_bytes()
    assert "tailgate rebuild" in imported("report").err
    assert (tmp_path / "tailgate.duckdb").read_bytes() == before
    assert imported("rebuild").code == 0
    after = imported("report")
    assert ("ann_search" in after.out, "rebuild" in after.err) == (True, False)


def test_sql_formats(imported, tmp_path):
    query = "SELECT count(*) AS n, sum(1) AS total, '=cmd()' AS text FROM requests"
    expected = {"n": 400, "total": 400, "text": "=cmd()"}
    assert json.loads(imported("sql", query, "--format", "json").out) == [expected]
    assert (
        imported("sql", query, "--format", "csv").out == '"n","total","text"\n400,400,"\'=cmd()"\n'
    )
    imported("sql", query, "--format", "parquet", "-o", "out.parquet")
    assert pl.read_parquet(tmp_path / "out.parquet").to_dicts() == [expected]


def test_names_stay_text_in_a_terminal_and_in_markdown(cli, tmp_path):
    (tmp_path / "t.json").write_bytes(as_json(otlp_spans([5], action="[red]a|b\x1b[2J<img>")))
    cli("import", "t.json")
    assert r"[red]a|b\x1b[2J<img>" in cli("report").out
    assert r"\[red\]a\|b\\x1b\[2J\<img\>" in cli("report", "--format", "markdown").out


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["import", "notes.txt"], "notes.txt is not a trace file"),
        (["import", "absent.json"], "cannot read absent.json"),
        (["report", "--db", "notes.txt"], "--db"),
        (["report", "--db", "absent.duckdb"], "there is no store"),
        (["report", "--since", "lately"], "is not a time"),
        (["report", "--budgets", "bare.toml"], '"1200ms"'),
        (["check"], "tailgate init"),
        (["sql", "SELEC 1"], "does not parse"),
        (["sql", "SELECT nothing FROM spans"], "nothing"),
    ],
)
def test_bad_input_gets_one_line_and_exit_code_2(imported, tmp_path, arguments, says):
    (tmp_path / "notes.txt").write_text("remember the milk\n" * 500)
    (tmp_path / "bare.toml").write_text("[actions.ask]\np95 = 1200")
    result = imported(*arguments)
    assert (result.code, result.out, len(result.err.splitlines())) == (2, "", 1)
    assert says in result.err
