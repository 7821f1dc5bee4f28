import json
import subprocess
import sys
from pathlib import Path

import pytest

from tailgate_budgets import load
from tailgate_cli.files.importing import Import
from tailgate_collector.pipeline.writer import Writer, WriteResult
from tests.collector.files.samples import llmperf, zipkin, zipkin_call


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))


def imported(folder, *paths):
    run = Import(folder / "store.duckdb", load(None), None)
    run.read_all(paths or [folder])
    return run.summary()


def tailgate(folder, *arguments, piped=""):
    command = [Path(sys.executable).with_name("tailgate"), *arguments, "--format", "json"]
    done = subprocess.run(
        command, cwd=folder, input=piped, text=True, capture_output=True, check=True
    )
    return json.loads(done.stdout)


def test_other_files_are_skipped_and_damaged_ones_are_not(tmp_path):
    others = {
        "LICENSE": "\n   Some licence\n",
        "README.md": f"Like this:\n{json.dumps(zipkin_call()[0])}\n",
        "a/settings.ini": "[section]\nkey = 1\n",
        "a/summary.json": {"results_num_requests_started": 1},
        "a/b/empty.json": "",
    }
    write(tmp_path, others | {"a/b/t.json": zipkin_call(), "cut.json": '[{"traceId": "a'})
    summary = imported(tmp_path)
    assert (summary["files"], summary["new"]) == (1, 5)
    assert set(summary["skipped"]) == {str(tmp_path / name) for name in others}
    assert ["cut.json: the JSON is cut short" in text for text in summary["problems"]] == [True]
    again = imported(tmp_path)
    assert (again["new"], again["problems"]) == (0, summary["problems"])


def test_a_folder_without_traces_is_a_problem(tmp_path):
    write(tmp_path, {"notes.txt": "hello"})
    assert imported(tmp_path)["problems"][0].startswith("no traces in")


def test_runs_that_would_be_mixed_are_pointed_out(tmp_path):
    write(tmp_path, {"a/run.json": [llmperf()], "b/run.json": [llmperf(3)]})
    assert "share the release run" in imported(tmp_path)["notes"][-1]


def test_providers_and_standard_input_reach_sql(tmp_path):
    summary = {"results_num_requests_started": 1, "model": "small"}
    failure = [llmperf(0, 0, 429)]
    write(tmp_path, {"a.json": [llmperf()], "a.summary.json": summary, "b.json": failure})
    assert tailgate(tmp_path, "import", ".", "-", piped=json.dumps(failure))["new"] == 3
    query = "SELECT release, model, status, duration_ms, ttft_ms FROM requests ORDER BY 1"
    assert [tuple(row.values()) for row in tailgate(tmp_path, "sql", query)] == [
        ("a", "small", "ok", 2500, 500),
        ("b", None, "error", 0, 0),
        ("stdin", None, "error", 0, 0),
    ]


def test_attributes_are_dropped_as_the_named_budgets_file_says(cli, tmp_path):
    spans = [zipkin("1", tags={"input.value": "a secret", "kept": "yes"})]
    write(tmp_path, {"t.json": spans, "other.toml": 'drop_attributes = ["input.*"]'})
    assert cli("import", "--budgets", "other.toml", "t.json").code == 0
    stored = cli("sql", "SELECT attributes FROM spans", "--format", "csv").out
    assert "kept" in stored
    assert "secret" not in stored


@pytest.mark.parametrize(
    ("fields", "noted"),
    [
        ({"parent": "9"}, True),
        ({}, False),
        ({"parent": "9", "kind": "SERVER"}, False),
        ({"parent": "9", "tags": {"tailgate.action": "ask"}}, False),
    ],
)
def test_spans_that_make_no_request_are_pointed_out(tmp_path, fields, noted):
    write(tmp_path, {"t.json": [zipkin("1", **fields)]})
    assert any("is a root" in note for note in imported(tmp_path)["notes"]) == noted


def test_spans_that_the_store_refuses_are_in_the_summary(tmp_path, monkeypatch):
    monkeypatch.setattr(Writer, "write", lambda _, spans: WriteResult(new=len(spans) - 2, excess=2))
    write(tmp_path, {"t.json": zipkin_call()})
    summary = imported(tmp_path)
    assert (summary["read"], summary["new"], summary["refused"]) == (5, 3, 2)
