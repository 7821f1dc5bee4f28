"""Each command runs once in a process of its own, where a missing import would show."""

import json
import shlex
import sys
import tomllib
from pathlib import Path
from xml.etree import ElementTree

import httpx
import polars as pl
import pytest

from tailgate_analysis import connect
from tests.compat.harness import (
    CHAT_TRACE,
    assert_as_released,
    batch,
    keys_of,
    serving,
    tailgate,
)

READING = "--db tailgate.duckdb --budgets budgets.toml --environment production"
FILTERS = "--action chat --since 2025-01-06 --until 2025-01-07 --where 'NOT cold_start'"
LOAD = "simulated_app:answer --action simulated_job --warm-up 10ms --timeout 60s --max-lag 60s"

# Exit codes and JSON, figures included.
JSON_LINES = [
    "check --release v1",
    "check --release v2",
    "check --since all",
    "check",  # its window ends now, so it has no data
    "check --release v1 --where 'cold_start'",
    "check --release v1 --where 'cold_start' --action chat --allow-unclear",
    "check --baseline v1 --candidate v2",
    "check --release v2 --baseline baseline.parquet",
    "check --release v1 --baseline absent.parquet --allow-missing-baseline",
    "check --load-run latest",
    "check --db backup.duckdb --release v2",
    "report --release latest",
    "report --load-run simulated@20",
    "compare --baseline v1 --candidate v2 --metric ttft --percentile 50 --action chat",
    "compare --baseline baseline.parquet --release v2",
    "compare --baseline 2025-01-06T08:00..2025-01-06T09:00 "
    "--candidate 2025-01-06T09:00..2025-01-06T10:00",
    "compare --baseline run:simulated@20 --candidate run:simulated@40",
    "whatif --action chat --release v2",
    "whatif --action chat --release v1 --shorten-output 0.5 --prefix-hit-rate 80%",
    "whatif --action chat --release v1 --max-tokens 30 --cache-hit-rate 80% --no-cold-starts",
    "whatif --action chat --release v1 --stream --metric ttft --percentile 50",
    "whatif --action chat --percentile 90 --hedge ann_search=100ms --prices prices.toml",
    "pareto --action chat --by release --by tenant",
]
EXIT_CODE_LINES = [
    "--version",
    "report --format table",
    "report --format markdown",
    "check --release v1 --format table",
    "check --release v2 --format junit",
    "check --release v2 --format markdown",
    "compare --baseline v1 --format markdown",
    "regressions --format markdown",
    "whatif --action chat --scale decode=0.5 --format markdown",
    "pareto --action chat --format markdown",
    "sql 'SELECT 1' --format table",
    "sql 'SELECT 1' --format markdown",
    "init --print",
    "init",
    "no-such-command",
    "report --no-such-flag",
    "report --db absent.duckdb",
    "report --since yesteryear",
    "check --release v1 --baseline absent.parquet",
    "import absent.json",
    "sql 'DELETE FROM requests'",
]


@pytest.fixture(scope="module")
def results(shared_frozen):
    return batch(shared_frozen, [f"{line} --format json" for line in JSON_LINES] + EXIT_CODE_LINES)


@pytest.mark.parametrize("line", JSON_LINES)
def test_json_and_exit_code(results, line):
    code, out, err = results[f"{line} --format json"]
    assert out, err
    assert_as_released("commands", line, {"code": code, "json": dateless(json.loads(out), line)})


def dateless(result, line):
    """A window that ends now is another on each run."""
    if line == "check":
        return keys_of(result) | {"outcome": result["outcome"]}
    return result


@pytest.mark.parametrize("line", EXIT_CODE_LINES)
def test_exit_code(results, line):
    code, out, err = results[line]
    assert err if code == 2 else out
    assert_as_released("commands", line, code)


def read_json(path):
    return json.loads(path.read_text("utf-8"))


def count(store, view="requests"):
    return connect(store).sql(f"SELECT count(*) FROM {view}").item()


def test_report(frozen):
    tailgate(frozen, f"report {READING} {FILTERS} --format html -o report.html")
    page = (frozen / "report.html").read_text("utf-8")
    assert "ann_search" in page
    assert "simulated" in page.lower()
    assert "<script" not in page


def test_check(frozen):
    files = "--json g.json --junit g.xml --markdown g.md --output g.txt --save-baseline new.parquet"
    tailgate(frozen, f"check {READING} {FILTERS} --release v2 --baseline v1 {files}", code=1)
    assert_as_released("commands", "check to files", read_json(frozen / "g.json"))
    cases = ElementTree.parse(frozen / "g.xml").iter("testcase")
    outcomes = {f"{c.get('classname')}/{c.get('name')}": c.find("failure") is None for c in cases}
    assert_as_released("commands", "JUnit", outcomes)
    for name in ("g.md", "g.txt"):
        assert "ann_search" in (frozen / name).read_text("utf-8")
    assert pl.read_parquet(frozen / "new.parquet").height == 239 * 6


@pytest.mark.parametrize(
    "line",
    [
        "compare --baseline v1",
        "regressions",
        "whatif --release v2 --scale ann_search=0.5 --remove auth --parallel cache,ann_search",
        "pareto --release v1 --by model --prices prices.toml --budget 800ms --metric duration "
        "--percentile 90 --headroom 10% --score groundedness --floor 0.7 --max-errors 10% "
        "--prefer quality",
    ],
)
def test_analysis_commands(frozen, line):
    tailgate(frozen, f"{line} {READING} {FILTERS} --format json -o out.json")
    assert_as_released("commands", line, read_json(frozen / "out.json"))


def test_sql(frozen):
    query = "SELECT action, count(*) AS n FROM requests WHERE release = 'v2' GROUP BY 1 ORDER BY 1"
    out = tailgate(frozen, f"sql - {READING} --format json --timeout 120", stdin=query)
    assert json.loads(out) == [{"action": "chat", "n": 240}, {"action": "search", "n": 120}]
    batch(frozen, [f'sql "{query}" --format {kind} -o out.{kind}' for kind in ("csv", "parquet")])
    assert pl.read_csv(frozen / "out.csv").to_dicts() == json.loads(out)
    assert pl.read_parquet(frozen / "out.parquet").to_dicts() == json.loads(out)


def test_init(frozen):
    tailgate(frozen, f"init {READING} --release v1 --force")
    proposed = tomllib.loads((frozen / "budgets.toml").read_text("utf-8"))
    assert_as_released("commands", "init --force", proposed)


def released_columns(view):
    """An old store has no values for the columns that came later, until it is rebuilt."""
    views = json.loads((Path(__file__).parent / "frozen" / "sql.json").read_text("utf-8"))
    return ", ".join(views[view]["types"])


def test_import_reads_the_export(frozen):
    line = "import export.parquet --db new.duckdb --budgets budgets.toml --format json"
    assert_as_released("commands", line, keys_of(json.loads(tailgate(frozen, line))))
    for view in ("requests", "request_steps", "scores"):
        query = f"SELECT {released_columns(view)} FROM {view} ORDER BY ALL"
        imported = connect(frozen / "new.duckdb").sql(query)
        assert imported.equals(connect(frozen / "backup.duckdb").sql(query))


def test_export(frozen):
    tailgate(frozen, f"export new.parquet {READING} --release v1")
    new, old = (pl.read_parquet(frozen / name) for name in ("new.parquet", "baseline.parquet"))
    assert new.height == old.height
    assert set(old.schema.items()) <= set(new.schema.items())


def test_backup(frozen):
    tailgate(frozen, "backup new.duckdb", TAILGATE_DB="backup.duckdb")
    assert count(frozen / "new.duckdb", "spans") == count(frozen / "backup.duckdb", "spans") > 0


def test_rebuild_stores_the_journal_and_keeps_the_rest(frozen):
    tailgate(frozen, "rebuild --db tailgate.duckdb --budgets budgets.toml")
    query = f"SELECT {released_columns('requests')} FROM requests ORDER BY started_at, 1, 2"
    rebuilt = connect(frozen / "tailgate.duckdb").sql(query)
    assert rebuilt[:-5].equals(connect(frozen / "backup.duckdb").sql(query))
    assert rebuilt[-5:]["trace_id"].to_list() == [f"{9000 + n:032x}" for n in range(5)]


def test_import_scores(frozen):
    (frozen / "scores.csv").write_text(f"trace_id,name,value\n{CHAT_TRACE},judge,0.5\n")
    line = "import-scores scores.csv --db backup.duckdb --format json"
    assert_as_released("commands", line, json.loads(tailgate(frozen, line)))
    scores = connect(frozen / "backup.duckdb").waterfall(CHAT_TRACE).scores
    assert (scores["judge"], scores["thumbs"]) == (0.5, 1)


def test_test_alerts(frozen, webhook):
    tailgate(frozen, "test-alerts --budgets budgets.toml", COMPAT_HOOK_URL=webhook.url)
    (message,) = webhook.messages
    assert_as_released("commands", "test-alerts", keys_of(message))


def test_run(frozen):
    (frozen / "empty.toml").touch()
    program = shlex.join([sys.executable, "simulated_app.py"])
    line = f"run --db new.duckdb --budgets empty.toml --format json -- {program}"
    result = json.loads(tailgate(frozen, line))
    assert_as_released("commands", "run", keys_of(result))
    assert [(b["action"], b["verdict"], b["requests"]) for b in result["budgets"]] == [
        ("ask", "ok", 100)
    ]
    assert count(frozen / "new.duckdb") == 100


def test_run_exit_codes(frozen):
    lines = [f"run -- {shlex.quote(sys.executable)} -c {code}" for code in ("pass", "1/0")]
    assert [code for code, _, _ in batch(frozen, lines).values()] == [3, 1]


def test_load(frozen):
    line = (
        f"load {LOAD} --rate 40 --requests 20 --arrivals constant --seed 1 --max-in-flight 100 "
        """--body '{"question": "why"}' --score simulated_app:correct --name first """
        "--db new.duckdb --budgets budgets.toml --format json"
    )
    assert_as_released("commands", "load", keys_of(json.loads(tailgate(frozen, line))))
    requests = connect(frozen / "new.duckdb").requests(load_run="first")
    assert [json.loads(scores) for scores in requests["scores"]] == [{"correct": 1}] * 20


def test_pareto_runs_a_matrix(frozen):
    (frozen / "bodies.jsonl").write_text('{"question": "why"}\n')
    line = (
        f"pareto {LOAD} --vary k=1,2 --bodies bodies.jsonl --rate 40 --requests 10 --rounds 1 "
        "--arrivals constant --name matrix --db new.duckdb --format json"
    )
    result = json.loads(tailgate(frozen, line))
    assert_as_released("commands", "pareto matrix", keys_of(result))
    assert [variant["requests"] for variant in result["variants"]] == [10, 10]


def test_demo(tmp_path):
    with serving(tmp_path, "demo --no-browser") as server:
        assert httpx.get(server.url, trust_env=False, timeout=60).status_code == 200
        query = "SELECT bool_and(simulated) FROM requests WHERE action = 'chat'"
        assert connect(url=server.url).sql(query).item() is True
