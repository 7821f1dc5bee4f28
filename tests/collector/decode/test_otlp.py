"""What holds for both encodings of OTLP."""

import json

import polars as pl
import pytest
from google.protobuf.json_format import MessageToJson
from polars.testing import assert_frame_equal

from tailgate_collector.decode import limits, otlp_json, otlp_protobuf
from tailgate_collector.span_table import SCHEMA, Decoded
from tests.collector.decode.builders import (
    START,
    TRACE_ID,
    as_json,
    assert_storable,
    key_values,
    random_request,
    request,
    span,
)


def through_protobuf(message):
    parsed = otlp_protobuf.parse(message.SerializeToString())
    spans = otlp_protobuf.to_spans([parsed])
    assert parsed.accepted == spans.height
    return Decoded(spans, parsed.refused)


def through_json(message):
    return otlp_json.decode(as_json(message))


@pytest.fixture(params=[through_protobuf, through_json])
def decode(request):
    return request.param


def attributes_of(decoded):
    return json.loads(decoded.spans["attributes"].item())


def test_every_field_reaches_its_column(decode):
    full = span(
        2**64 - 1,
        {"s": "x", "i": 0, "d": 1.0, "b": False, "list": [1, {"k": None}], "raw": b"\xff"},
        parent_span_id=(7).to_bytes(8),
        kind=3,
        trace_state="ot=th:8",
        status={"code": 2, "message": "boom"},
        events=[{"name": "first", "time_unix_nano": 5, "attributes": key_values({"n": 1})}],
        dropped_events_count=4,
        links=[{"trace_id": TRACE_ID, "span_id": (10).to_bytes(8)}],
    )
    assert decode(request(full)).spans.row(0, named=True) == {
        "trace_hi": 0xF0F1F2F3F4F5F6F7,
        "trace_lo": 0xF8F9FAFBFCFDFEFF,
        "span_id": 2**64 - 1,
        "parent_id": 7,
        "follows": False,
        "name": "work",
        "kind": 3,
        "start_ns": START,
        "end_ns": START + 1000,
        "status": 2,
        "attributes": '{"s":"x","i":0,"d":1.0,"b":false,"list":[1,{"k":null}],"raw":"/w=="}',
        "resource": '{"service.name":"rag"}',
        "status_message": "boom",
        "trace_state": "ot=th:8",
        "scope": "lib",
        "events": '[{"name":"first","time_ns":5,"attributes":{"n":1}}]',
        "dropped_events": 4,
        "links": f'[{{"trace_id":"{TRACE_ID.hex()}","span_id":"{10:016x}","attributes":{{}}}}]',
        "release_label": None,
    }


def test_an_empty_request_gives_an_empty_table(decode):
    assert_frame_equal(decode(request()).spans, SCHEMA.to_frame())


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"trace_id": bytes(16)}, "has no valid trace id"),
        ({"trace_id": b"short"}, "has no valid trace id"),
        ({"span_id": b""}, "has no valid span id"),
        ({"span_id": bytes(8), "start_time_unix_nano": 0}, "has no valid span id"),
        ({"parent_span_id": b"odd"}, "has an invalid parent id"),
        ({"start_time_unix_nano": 0}, "has no start time"),
        ({"end_time_unix_nano": 0}, "has no end time"),
        ({"end_time_unix_nano": 2**63}, "has a time out of range"),
        ({"end_time_unix_nano": START - 1}, "ends before it starts"),
        ({"start_time_unix_nano": START // 1000}, "lasts more than 30 days"),
    ],
)
def test_a_bad_span_is_refused_alone(decode, fields, reason):
    decoded = decode(request(span(1, {"n": 1}), span(2, {"n": 2}, **fields), span(3, {"n": 3})))
    assert decoded.refused == {reason: 1}
    assert decoded.spans.select("span_id", "attributes").rows() == [(1, '{"n":1}'), (3, '{"n":3}')]


def test_the_last_of_a_repeated_key_wins(decode):
    decoded = decode(request(span(1, [("a", 1), ("b", 2), ("a", 3)]), span(2, [("a", 1)])))
    assert decoded.spans["attributes"].to_list() == ['{"b":2,"a":3}', '{"a":1}']


def test_numbers_that_json_lacks_become_strings(decode):
    odd = {name: float(name) for name in ("NaN", "Infinity", "-Infinity")}
    assert attributes_of(decode(request(span(1, odd)))) == {name: name for name in odd}


def test_long_text_is_cut_between_characters_and_marked(decode):
    size = limits.MAX_ATTRIBUTE_BYTES
    attributes = {"fits": "x" * size, "long": "☃" * size, "list": ["word"] * size}
    decoded = decode(request(span(1, attributes, name="n" * 5000)))
    kept = attributes_of(decoded)
    assert kept["fits"] == attributes["fits"]
    assert kept["long"] == "☃" * (size // 3) + "…[cut]"
    assert kept["list"] == ("[" + '"word",' * size)[:size] + "…[cut]"
    assert decoded.spans["name"].item() == "n" * limits.MAX_NAME_BYTES + "…[cut]"


def test_deep_nesting_is_cut_and_marked(decode):
    def nest(value, depth):
        return nest([value], depth - 1) if depth else value

    kept = attributes_of(decode(request(span(1, {"deep": nest(1, 25)}))))
    assert kept == {"deep": nest("[nested too deeply]", limits.MAX_NESTING)}


@pytest.mark.parametrize(("target", "follows"), [(7, True), (8, False)])
def test_a_follows_from_link_to_the_parent_is_honoured(decode, target, follows):
    mark = key_values({"opentracing.ref_type": "follows_from"})
    link = {"trace_id": TRACE_ID, "span_id": target.to_bytes(8), "attributes": mark}
    linked = span(2, parent_span_id=(7).to_bytes(8), links=[link])
    assert decode(request(span(1), linked)).spans["follows"].to_list() == [False, follows]


@pytest.mark.parametrize(
    "write",
    [
        as_json,
        lambda message: MessageToJson(message).encode(),
        lambda message: MessageToJson(message, preserving_proto_field_name=True).encode(),
    ],
    ids=["specification", "base64 and enum names", "snake_case"],
)
def test_json_and_protobuf_give_identical_rows(write):
    messages = [random_request(seed) for seed in range(60)]
    parsed = [otlp_protobuf.parse(message.SerializeToString()) for message in messages]
    decoded = [otlp_json.decode(write(message)) for message in messages]
    spans = otlp_protobuf.to_spans(parsed)
    assert spans.height > 100
    assert_frame_equal(spans, pl.concat(one.spans for one in decoded))
    assert [one.refused for one in parsed] == [one.refused for one in decoded]
    assert_storable(spans)
