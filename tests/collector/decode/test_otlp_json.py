import json
import random
from contextlib import suppress

import polars as pl
import pytest

from tailgate_collector.decode.errors import DecodeError
from tailgate_collector.decode.otlp_json import decode
from tests.collector.decode.builders import (
    as_json,
    assert_storable,
    damaged,
    random_request,
    with_wrong_types,
)

SPAN = {
    "traceId": "Ab" * 16,
    "spanId": "0" * 15 + "1",
    "startTimeUnixNano": 5,
    "endTimeUnixNano": 9,
}


def body(*spans):
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}], "new": 1}]}).encode()


@pytest.mark.parametrize("end", [9, "9", 9.0, "9e0", "9.0"])
def test_integers_are_read_however_written(end):
    spans = decode(body(SPAN | {"endTimeUnixNano": end, "unknown": {}})).spans
    assert spans.select("trace_lo", "end_ns").row(0) == (0xABABABABABABABAB, 9)


@pytest.mark.parametrize(
    "bad",
    [
        7,
        SPAN | {"name": 1},
        SPAN | {"kind": []},
        SPAN | {"attributes": "x"},
        SPAN | {"startTimeUnixNano": True},
        SPAN | {"startTimeUnixNano": "noon"},
    ],
)
def test_a_wrong_type_costs_one_span(bad):
    decoded = decode(body(bad, SPAN))
    assert (decoded.spans.height, decoded.refused) == (1, {"has a field of the wrong type": 1})


@pytest.mark.parametrize(
    ("value", "stored"),
    [
        ({"stringValue": "a\ud800"}, '"a\ufffd"'),
        ({"doubleValue": float("nan")}, '"NaN"'),
        ({"doubleValue": 2}, "2.0"),
        ({"intValue": 2.5}, "2.5"),
        ({"intValue": "2.5"}, '"2.5"'),
        ({"intValue": "-25"}, "-25"),
        ({"intValue": "many"}, '"many"'),
        ({"intValue": str(2**70)}, f'"{2**70}"'),
        ({"boolValue": "true"}, "true"),
        ({"stringValue": None, "boolValue": False}, "false"),
        ({}, "null"),
        ("bare", '"bare"'),
    ],
)
def test_an_odd_value_keeps_its_span(value, stored):
    spans = decode(body(SPAN | {"attributes": [{"key": "k", "value": value}]})).spans
    assert spans["attributes"].item() == f'{{"k":{stored}}}'


@pytest.mark.parametrize(
    "text", [b"", b"{", b"[]", b"null", b'{"resourceSpans":3}', b"[" * 100_000], ids=len
)
def test_an_undecodable_body_is_an_error(text):
    with pytest.raises(DecodeError):
        decode(text)


def test_a_large_resource_counts_for_each_of_its_spans():
    resource = {"attributes": [{"key": str(n), "value": "x" * 50_000} for n in range(20)]}
    block = {"resource": resource, "scopeSpans": [{"spans": [SPAN] * 300}]}
    with pytest.raises(DecodeError, match="for each span"):
        decode(json.dumps({"resourceSpans": [block]}).encode())


def test_damage_gives_storable_spans_or_a_decode_error():
    rng = random.Random(0)
    bodies = [as_json(random_request(seed)) for seed in range(30)]
    frames = []
    for _ in range(300):
        whole = rng.choice(bodies)
        retyped = json.dumps(with_wrong_types(json.loads(whole), rng)).encode()
        for text in (damaged(whole, rng), retyped):
            with suppress(DecodeError):
                frames.append(decode(text).spans)
    spans = pl.concat(frames)
    assert spans.height > 200
    assert_storable(spans)
