import json

import pytest

from tests.collector.files.files import EXPORTS, read_all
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
        ({"aiperf_version": "0.13.0"}, "import profile_export.jsonl"),
        (vllm_bench() | {"start_times": [1.0]}, "a time per request"),
        (vllm_bench() | {"errors": []}, "not equal lists"),
    ],
)
def test_files_without_usable_requests_say_why(document, advice):
    outcome = read_all(document)
    assert outcome.spans.is_empty()
    assert advice in outcome.error


def test_vllm_start_times_are_the_arrivals():
    spans = read_all(vllm_bench() | {"start_times": [8000.5, 8000.25, 0.0]}).spans
    assert (spans["start_ns"] - spans["start_ns"].min()).to_list() == [250_000_000, 0, 0]
    assert spans["trace_lo"].equals(read_all(vllm_bench()).spans["trace_lo"])


FIGURES = "status, model, input_tokens, cached_tokens, output_tokens, round(duration_ms)"


def test_guidellm(imports):
    imports(EXPORTS / "guidellm.json")
    first, second, _ = imports.requests(f"{FIGURES}, round(ttft_ms), epoch_ms(started_at)")
    # It reasoned from 214 ms, and its first text came at 318.
    assert first == ("ok", "small", 40, 30, 5, 526, 318, 1798281425085)
    assert (second[0], second[5]) == ("error", 10)


def guidellm(successful=1, **requests):
    """In the shape of version 0.3."""
    usual = {"start_time": 100.0, "end_time": 101.0, "first_token_time": 100.25}
    return {
        "worker": {"backend_model": "small"},
        "start_time": 100.0,
        "end_time": 110.0,
        "request_totals": {"successful": successful},
        "requests": {"successful": [usual]} | {k: [usual | v] for k, v in requests.items()},
    }


def test_guidellm_outcomes_samples_and_rates(imports):
    first = guidellm(4, errored={"error": "boom"}, incomplete={})
    second = guidellm(errored={"start_time": 90.0, "end_time": 91.0})
    notes = imports({"benchmarks": [first, second]})["notes"]
    assert imports.sql("SELECT release, status, weight FROM requests ORDER BY ALL") == [
        ("file1", "cancelled", 1),
        ("file1", "error", 1),
        ("file1", "ok", 4),
        ("file1#2", "ok", 1),
    ]
    assert "only a sample" in notes[0]
    assert "warm-up or cool-down: 1" in notes[1]


def test_guidellm_failures_that_are_only_counted_are_not_passed_over():
    benchmark = guidellm() | {"request_totals": {"successful": 1, "errored": 3}}
    outcome = read_all({"benchmarks": [benchmark]})
    assert outcome.spans.is_empty()
    assert "none of its 3 errored" in outcome.error


def test_aiperf(imports):
    summary = imports(EXPORTS / "aiperf-run")
    assert (summary["new"], len(summary["skipped"]), summary["problems"]) == (3, 1, [])
    assert "warm-up or cool-down: 1" in summary["notes"][0]
    first, second, _ = imports.requests(f"{FIGURES}, round(ttft_ms), release")
    assert first == ("ok", "small", 40, 30, 5, 482, 320, "aiperf-run")
    assert second[0] == "error"
