import json

import pytest

from tests.collector.files.files import read_all
from tests.collector.files.samples import llmperf, vllm_bench


def requests(spans):
    return [
        (
            (span["end_ns"] - span["start_ns"]) / 1e9,
            json.loads(span["attributes"]).get("gen_ai.response.time_to_first_chunk"),
            json.loads(span["attributes"]).get("gen_ai.usage.output_tokens"),
            span["status"] == 2,
        )
        for span in spans.rows(named=True)
    ]


def test_llmperf_requests_follow_one_another_and_equal_failures_stay_apart():
    records = [llmperf(), llmperf(0, 0, 429), llmperf(0, 0, 429), llmperf(1, 0.25, -100)]
    spans = read_all(records).spans
    refused = (0, None, None, True)
    assert requests(spans) == [(2.5, 0.5, 101, False), refused, refused, (1, 0.25, 101, True)]
    assert spans["trace_lo"].n_unique() == spans["start_ns"].n_unique() == 4
    assert spans["start_ns"].is_sorted()
    assert read_all(records[:2]).spans.equals(spans[:2])


def test_a_success_without_a_duration_is_refused():
    assert read_all([llmperf(0, 0)]).refused == {"has no end time": 1}


def test_vllm_requests():
    failed = (0, None, None, True)
    assert requests(read_all(vllm_bench()).spans) == [(0.875, 0.25, 3, False), failed, failed]


def test_appended_vllm_runs_are_separate_releases():
    resources = read_all([vllm_bench(), vllm_bench()]).spans["resource"]
    releases = {json.loads(resource)["service.version"] for resource in resources}
    assert releases == {"traces.dat", "traces.dat#2"}


@pytest.mark.parametrize(
    ("document", "advice"),
    [
        ({"results_num_requests_started": 3}, "*_individual_responses.json"),
        ({"completed": 3, "request_throughput": 1.0}, "--save-detailed"),
        (vllm_bench() | {"errors": []}, "not equal lists"),
    ],
)
def test_files_without_usable_requests_say_why(document, advice):
    outcome = read_all(document)
    assert outcome.spans.is_empty()
    assert advice in outcome.error
