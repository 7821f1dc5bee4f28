import json
from itertools import permutations

from tests.collector.files.files import read_all
from tests.collector.files.samples import zipkin, zipkin_call


def parents(spans):
    names = dict(spans.select("span_id", "name").rows())
    return {name: names.get(parent) for name, parent in spans.select("name", "parent_id").rows()}


def times_us(spans):
    rows = spans.select("name", "start_ns", "end_ns").rows()
    return {name: (start // 1000, end // 1000) for name, start, end in rows}


def test_a_shared_id_is_two_spans_in_any_order():
    first = read_all(zipkin_call()).spans
    assert parents(first) == {
        "front 1": None,
        "front 2": "front 1",
        "back 2": "front 2",
        "back 3": "back 2",
        "front 4": "front 2",
    }
    assert all(read_all(order).spans.equals(first) for order in permutations(zipkin_call()))


def test_halves_need_no_flag_and_fragments_join_their_own():
    records = zipkin_call()
    del records[2]["shared"]
    records.insert(0, zipkin("2", "1", "back", None, None, tags={"late": "yes"}))
    spans = read_all([records]).spans
    assert parents(spans) == parents(read_all(zipkin_call()).spans)
    assert [name for name, tags in spans["name", "attributes"].rows() if "late" in tags] == [
        "back 2"
    ]


def test_halves_in_two_files_do_not_collide():
    _, client, server, *_ = zipkin_call()
    assert read_all([client]).ids != read_all([server]).ids


def test_halves_far_apart_in_a_large_file_meet():
    records = zipkin_call()
    others = [zipkin("1", traceId=f"f{number:x}f") for number in range(8000)]
    spans = read_all([records[3], *others, *records[:3]]).spans
    assert parents(spans.filter(trace_lo=0xABC))["back 3"] == "back 2"


def test_missing_times_come_from_neighbours_but_never_for_a_request():
    outcome = read_all(
        [
            zipkin("1"),
            zipkin("2", "1", start=None, duration=None),
            zipkin("3", "2", start=1020, duration=30),
            zipkin("4", "1", start=None, duration=7),
            zipkin("5", "1", duration=None, annotations=[{"timestamp": 1009, "value": "sent"}]),
            zipkin("6", traceId="def", duration=None),
        ]
    )
    assert times_us(outcome.spans) == {
        "front 1": (1000, 1100),
        "front 2": (1020, 1050),
        "front 3": (1020, 1050),
        "front 4": (1000, 1007),
        "front 5": (1000, 1009),
    }
    assert outcome.refused == {"has no end time": 1}


def test_an_empty_error_tag_is_a_failure():
    (failed,) = read_all(zipkin_call()).spans.filter(status=2)["attributes"]
    assert json.loads(failed) == {"http.status_code": "500"}


def test_version_1_is_named():
    assert "Zipkin v1" in read_all([{"traceId": "a", "id": "b", "binaryAnnotations": []}]).error


def test_a_kind_is_read_in_any_case_and_spacing():
    assert read_all([zipkin("1", kind=" Server ")]).spans["kind"].to_list() == [2]
