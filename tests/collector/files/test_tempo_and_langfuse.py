import io
import json
import re

import pytest

from tailgate_collector.files import Origin, read
from tests.collector.files.files import read_all
from tests.collector.files.samples import langfuse_trace, observation, tempo_batch


@pytest.mark.parametrize(
    "document",
    [
        {"batches": [tempo_batch()]},
        {"batches": [tempo_batch(scopes="instrumentationLibrarySpans")]},
        {"trace": {"resourceSpans": [tempo_batch()]}, "metrics": {}},
    ],
)
def test_tempo_shapes(document):
    spans = read_all(document).spans.select("trace_lo", "span_id", "kind", "resource")
    assert spans.rows() == [(7, number, 3, '{"service.name":"rag"}') for number in (1, 2)]


@pytest.mark.parametrize("count", [2, 8000])
def test_a_partial_tempo_trace_is_pointed_out_once(count):
    document = {"trace": {"resourceSpans": [tempo_batch(count)]}, "status": "PARTIAL"}
    origin = Origin()
    chunks = read(io.BytesIO(json.dumps(document).encode()), "t", origin)
    assert sum(chunk.spans.height for chunk in chunks) == count
    assert ["PARTIAL" in note for note in origin.notes] == [True]


def test_a_generation_is_a_model_call_without_its_prompt():
    spans = read_all(langfuse_trace()).spans
    call = spans.row(1, named=True)
    assert (call["parent_id"], call["end_ns"] - call["start_ns"]) == (1, 1_500_000_000)
    assert json.loads(call["resource"]) == {"langfuse.release": "v1"}
    assert "secret" not in call["attributes"]
    expected = {
        "langfuse.observation.type": "generation",
        "langfuse.observation.completion_start_time": "2025-01-01T00:00:01.750000+00:00",
        "gen_ai.request.model": "small",
        "gen_ai.usage.input_tokens": 40,
        "gen_ai.usage.cache_read.input_tokens": 30,
        "gen_ai.usage.output_tokens": 5,
    }
    assert json.loads(call["attributes"]).items() >= expected.items()


def test_langfuse_shapes_agree():
    trace = langfuse_trace()
    listed = [item | {"traceName": "answer"} for item in trace["observations"]]
    snake = [{re.sub("([A-Z])", r"_\1", k).lower(): v for k, v in item.items()} for item in listed]
    lines = "\n".join(map(json.dumps, snake)).replace("01T", "01 ").replace('Z"', '"').encode()
    for document in ({"trace": trace, "observations": listed}, {"data": listed}, listed, lines):
        outcome = read_all(document)
        assert outcome.error is None
        assert outcome.spans.drop("resource").equals(read_all(trace).spans.drop("resource"))


def test_a_trace_without_a_span_of_its_own_is_one_request():
    trace = langfuse_trace(observation("1", name="a"), observation("2", None, "03.000", "04.000"))
    spans = read_all(trace).spans
    (root,) = spans.filter(parent_id=0).rows(named=True)
    assert (root["name"], root["end_ns"] - root["start_ns"]) == ("answer", 3 * 10**9)
    assert spans.filter(parent_id=root["span_id"]).height == 2


def test_an_event_needs_no_end_to_be_finished():
    outcome = read_all([observation("1", end=None, type="EVENT"), observation("2", "1", end=None)])
    assert ["tailgate.unfinished" in text for text in outcome.spans["attributes"]] == [False, True]


@pytest.mark.parametrize("saved", [float, str, lambda count: f"{count}.0"])
def test_token_counts_survive_a_data_frame_or_a_spreadsheet(saved):
    def call(usage):
        return read_all([observation("1", type="GENERATION", usageDetails=usage)]).spans.rows()

    assert call({"input": saved(10), "output": saved(5)}) == call({"input": 10, "output": 5})
