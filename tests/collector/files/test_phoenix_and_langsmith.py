import json
from datetime import datetime

import polars as pl
import pytest

from tests.collector.files.files import EXPORTS, read_all

FIGURES = "action, status, round(duration_ms), round(ttft_ms), model, input_tokens, cached_tokens"
ANSWERED = ("answer", "ok", 1000, 500, "small", 40, 30)
FAILED = ("answer", "error", 50, None, None, None, None)


@pytest.mark.parametrize("end", [".csv", ".parquet", "-api.json", "-otlp.json", "-records.jsonl"])
def test_phoenix(imports, end):
    summary = imports(EXPORTS / f"phoenix{end}")
    assert (summary["new"], summary["notes"], summary["problems"]) == (4, [], [])
    assert imports.requests(FIGURES) == [ANSWERED, FAILED]
    assert imports.steps() == {"ann_search": 200, "prefill": 300, "decode": 500, "other": 50}
    assert imports.requests("attributes ->> '$.\"metadata.tier\"'")[0] == ("free",)


def test_a_page_of_phoenix_says_that_there_is_another(imports):
    page = json.loads((EXPORTS / "phoenix-api.json").read_text()) | {"next_cursor": "U3Bhbjox"}
    assert "has a next page" in imports(page)["notes"][0]


def test_a_cell_may_hold_a_long_prompt():
    text = (EXPORTS / "phoenix.csv").read_text().replace("it's", "x" * 200_000)
    assert len(read_all(text.encode()).ids) == 4


def run(number, kind, start, end, parent=None, **fields):
    """As the server returns it. The ids of one millisecond share their first half."""
    own, above = (n and f"019b76da-a800-7000-8000-{n:012x}" for n in (number, parent))
    times = [each and f"2026-01-01T00:00:{each:09.6f}" for each in (start, end)]
    return {
        "id": own,
        "trace_id": above or own,
        "parent_run_id": above,
        "name": "answer" if kind == "chain" else kind,
        "run_type": kind,
        "start_time": times[0],
        "end_time": times[1],
        "status": "success",
        "error": None,
        "prompt_tokens": 0 if kind == "retriever" or "error" in fields else 40,
        "first_token_time": None,
        "extra": {},
        **fields,
    }


RUNS = [
    run(1, "chain", 1, 2, feedback_stats={"fit": {"n": 2, "avg": 0.75}}),
    run(2, "retriever", 1, 1.2, 1),
    run(
        3,
        "llm",
        1.2,
        2,
        1,
        first_token_time="2026-01-01T00:00:01.5",
        prompt_token_details={"cache_read": 30},
        extra={"metadata": {"ls_model_name": "small"}},
    ),
    run(4, "chain", 3, 3.05, status="error", error="TimeoutError('too slow')"),
]


def bulk_export():
    """Objects are JSON text there, and times are timestamps without a zone."""

    def cell(key, value):
        if key.endswith("_time") and value:
            return datetime.fromisoformat(value)
        return json.dumps(value) if isinstance(value, dict) else value

    return pl.DataFrame([{key: cell(key, value) for key, value in each.items()} for each in RUNS])


@pytest.mark.parametrize("shape", ["array", "lines", "page", "parquet", "csv"])
def test_langsmith(imports, tmp_path, shape):
    bulk_export().write_parquet(tmp_path / "runs.parquet")
    files = {
        "array": RUNS,
        "lines": "\n".join(map(json.dumps, RUNS)),
        "page": {"runs": RUNS, "cursors": {"next": None}},
        "parquet": tmp_path / "runs.parquet",
        "csv": bulk_export().write_csv(),
    }
    assert imports(files[shape])["notes"] == []
    assert imports.requests(FIGURES) == [ANSWERED, FAILED]
    assert imports.steps() == {"ann_search": 200, "prefill": 300, "decode": 500, "other": 50}
    assert imports.sql("SELECT name, value FROM scores") == [("fit", 0.75)]


def test_an_empty_last_page_is_no_mistake(imports):
    pages = [{"runs": RUNS, "cursors": {"next": "2"}}, {"runs": [], "cursors": {"next": None}}]
    summary = imports(*pages)
    assert (summary["notes"], summary["problems"]) == ([], [])


def test_run_trees_from_the_langsmith_sdk(imports):
    imports(EXPORTS / "langsmith.jsonl")
    answered, failed = imports.requests("status, release, output_tokens, cached_tokens, ttft_ms")
    assert answered == ("ok", "v1", 5, 30, pytest.approx(500, rel=0.1))
    assert failed[0] == "error"
    assert "secret" not in str(imports.sql("SELECT attributes FROM spans"))


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"status": None, "error": "boom"}, "error"),
        ({"status": "ERROR"}, "error"),
        ({"status": "CANCELLED"}, "cancelled"),
        ({"status": "pending", "end_time": None}, "unfinished"),
        ({"status": "interrupted", "error": "GraphInterrupt(())"}, "ok"),
        ({"status": "error", "error": "GraphInterrupt(())\n\nTraceback"}, "ok"),
        ({"status": "interrupted", "error": "CancelledError()"}, "cancelled"),
    ],
)
def test_langsmith_statuses(imports, fields, status):
    imports([run(1, "chain", 1, 2) | fields, run(2, "tool", 1, 2, 1)])
    assert imports.requests() == [("answer", 1000, status)]
