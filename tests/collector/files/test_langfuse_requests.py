"""Which requests a Langfuse file makes."""

import json

import polars as pl
import pytest

from tests.collector.files.samples import langfuse_trace, observation


def at(own, start, end, name="answer", parent=None, **fields):
    return observation(own, parent, f"{start:06.3f}", end and f"{end:06.3f}", name=name, **fields)


def call(own, start, end, **fields):
    return at(own, start, end, "chat", type="GENERATION", model="small", **fields)


def page(number, total, *observations):
    return {"data": list(observations), "meta": {"page": number, "totalPages": total}}


@pytest.mark.parametrize(
    "file",
    [
        langfuse_trace(at("1", 1, 3, parent="gone"), call("2", 1, 2, parent="1")),
        {"observations": [at("1", 1, 3, parent="gone"), call("2", 1, 2, parent="1")]},
        [at("1", 1, 3, parent="gone"), call("2", 1, 2, parent="1")],
        {"data": [call("1", 1, 3, parent="gone", isRootObservation=True) | {"name": "answer"}]},
        langfuse_trace(at("1", 1, 3), at("2", 1, 2, "search", parent="filtered")),
        langfuse_trace(at("1", 1, 2, "search", parent="gone"), call("2", 2, 3, parent="gone")),
    ],
)
def test_a_top_whose_parent_is_absent_makes_a_request(imports, file):
    imports(file)
    assert imports.requests() == [("answer", 2000, "ok")]


def test_a_marked_root_keeps_a_parent_that_is_there(imports):
    marked = {"attributes": {"langfuse.internal.as_root": "true"}}
    imports([at("1", 1, 3), at("2", 1, 2, "service", parent="1", metadata=marked)])
    assert imports.steps() == {"service": 1000, "other": 1000}


@pytest.mark.parametrize(
    ("observations", "request_"),
    [
        ([at("1", 1, 3), call("2", 2, None, parent="1")], (2000, "ok")),
        ([call("1", 1, None), at("2", 2, 3, "save")], (2000, "ok")),
        ([at("1", 1, 2, "search"), call("2", 3, None)], (2000, "unfinished")),
        ([at("1", 1, None), call("2", 2, 4, parent="1")], (3000, "unfinished")),
    ],
)
def test_an_observation_without_an_end_is_kept(imports, observations, request_):
    assert imports(langfuse_trace(*observations))["refused"] == 0
    assert imports.requests("round(duration_ms), status, model_calls") == [(*request_, 1)]


def test_a_later_export_finishes_a_request(imports):
    imports([at("1", 1, None), call("2", 2, 4, parent="1")])
    imports([at("1", 1, 4), call("2", 2, 4, parent="1")])
    assert imports.requests() == [("answer", 3000, "ok")]


@pytest.mark.parametrize(("failing", "status"), [(0, "ok"), (1, "error")])
def test_an_added_root_fails_if_its_last_step_did(imports, failing, status):
    steps = [call("1", 1, 2), call("2", 2, 3)]
    steps[failing]["level"] = "ERROR"
    imports(langfuse_trace(*steps))
    assert imports.requests() == [("answer", 2000, status)]


@pytest.mark.parametrize(
    ("observations", "durations"),
    [
        ([at("1", 1, 2), at("2", 2, 4), at("3", 3, 6)], [1000, 2000, 3000]),
        ([at("1", 1, 2, "turn 1"), at("2", 9, 11, "turn 2")], [1000, 2000]),
        ([at("1", 1, 2, "greet"), at("2", 40, 42, "book")], [1000, 2000]),
        ([at("1", 1, 2, "a", "caller"), at("2", 2, 4, "b", "other")], [1000, 2000]),
        (
            [at("1", 1, 2, "find"), call("2", 2, 3), at("3", 9, 10, "find"), call("4", 10, 12)],
            [2000, 3000],
        ),
        ([call("1", 1, 2), at("2", 2, 8, "tool"), call("3", 8, 9)], [8000]),
        ([at("1", 1, 2, "find"), call("2", 9, 10)], [9000]),
    ],
)
def test_each_turn_is_a_request_and_the_steps_of_one_are_not(imports, observations, durations):
    imports(langfuse_trace(*observations))
    assert imports.requests("duration_ms") == [(each,) for each in durations]


@pytest.mark.parametrize(
    "usage",
    [
        {"inputUsage": 10, "outputUsage": 5, "usageDetails": {}},
        {"inputUsage": 10, "outputUsage": 5, "usage": {"input": 0, "output": None}},
        {"input_usage": "10", "output_usage": "5"},
        {"promptTokens": 10, "completionTokens": 5},
    ],
)
def test_each_spelling_of_usage(imports, usage):
    imports([at("1", 1, 3), call("2", 1, 2, parent="1", **usage)])
    assert imports.requests("input_tokens, output_tokens") == [(10, 5)]


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_observations_exported_as_a_table(imports, tmp_path, form):
    usage = json.dumps({"input": 10, "output": 5})
    rows = [at("1", 1, 3, level="ERROR"), call("2", 1, 2, parent="1", usageDetails=usage)]
    getattr(pl.DataFrame(rows), f"write_{form}")(tmp_path / "export")
    imports(tmp_path / "export")
    assert imports.requests("status, model, output_tokens") == [("error", "small", 5)]


SCORES = [
    {"name": "fit", "value": 0.8, "traceId": "ab", "dataType": "NUMERIC"},
    {"name": "mood", "value": 2, "traceId": "ab", "dataType": "CATEGORICAL"},
    {"name": "note", "stringValue": "fine", "traceId": "ab", "dataType": "TEXT"},
    {"name": "liked", "value": 1, "traceId": None, "sessionId": "s", "dataType": "BOOLEAN"},
]


def test_a_download_brings_its_scores_and_counts_the_others(imports):
    scores = [score | {"timestamp": "2025-01-02T00:00:00Z"} for score in SCORES]
    notes = imports({"observations": [at("1", 1, 3)], "scores": scores})["notes"]
    assert imports.sql("SELECT name, value FROM scores") == [("fit", 0.8)]
    assert [note.partition(" for ")[2] for note in notes] == [
        "being a category or text: 2.",
        "belonging to a session or a dataset run: 1.",
    ]


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 2, 0)])
@pytest.mark.parametrize("together", [True, False])
def test_pages_that_cut_a_trace_are_joined(imports, order, together):
    steps = [at("a", 1, 2, "find"), at("b", 2, 3, "rank"), at("c", 3, 4, "tool"), call("d", 5, 7)]
    pages = [page(1, 3, *steps[2:]), page(2, 3, steps[1]), page(3, 3, steps[0])]
    ordered = [pages[index] for index in order]
    if together:
        assert imports(*ordered)["notes"] == []
    else:
        assert all("1 of the export's 3 pages" in imports(each)["notes"][0] for each in ordered)
    imports(pages[0])  # again, which changes nothing
    assert imports.requests() == [("trace", 6000, "ok")]
    assert imports.steps() == {
        "find": 1000,
        "rank": 1000,
        "tool": 1000,
        "chat": 2000,
        "other": 1000,
    }


@pytest.mark.slow
def test_pages_are_joined_through_a_running_server(server, imports):
    imports(page(1, 2, at("b", 2, 3, "rank"), call("c", 3, 4)))
    imports(page(2, 2, at("a", 1, 2, "find")))
    assert imports.requests() == [("trace", 3000, "ok")]


def test_a_request_in_a_page_has_its_traces_name(imports):
    imports(page(1, 2, at("a", 1, 2, "find", traceName="answer")))
    assert imports.requests() == [("answer", 1000, "ok")]


def test_turns_on_different_pages_stay_apart(imports):
    imports(page(1, 2, at("c", 9, 10, "find"), call("d", 10, 12)))
    imports(page(2, 2, at("a", 1, 2, "find"), call("b", 2, 3)))
    assert imports.requests("duration_ms") == [(2000,), (3000,)]


@pytest.mark.parametrize("size", [1, 2_000_000])
def test_a_root_on_the_next_page_takes_its_children(imports, size):
    children = [at("2", 1, 2, "find", "1", input="x" * size), at("3", 2, 3, "rank", "1")]
    first = imports({"data": children, "meta": {"cursor": "next"}})
    assert any("has a next page" in note for note in first["notes"])
    assert imports({"data": [at("1", 1, 4)], "meta": {}})["notes"] == []
    assert imports.requests() == [("answer", 3000, "ok")]
    assert imports.steps() == {"find": 1000, "rank": 1000, "other": 1000}
