import random
from contextlib import suppress

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tailgate_collector.decode import limits
from tailgate_collector.decode.errors import DecodeError
from tailgate_collector.decode.otlp_protobuf import parse, to_spans
from tailgate_collector.span_table import SCHEMA
from tests.collector.decode.builders import assert_storable, damaged, random_request, request, span


def test_no_requests_give_an_empty_table():
    assert_frame_equal(to_spans([]), SCHEMA.to_frame())
    assert_frame_equal(to_spans([parse(b"")]), SCHEMA.to_frame())


def test_batching_changes_nothing():
    parsed = [parse(random_request(seed).SerializeToString()) for seed in range(40)]
    parsed.insert(20, parse(request(*map(span, range(1, 500))).SerializeToString()))
    assert_frame_equal(to_spans(parsed), pl.concat(to_spans([one]) for one in parsed))


@pytest.mark.parametrize(
    "body",
    [b'{"resourceSpans":[]}', b"\n\x05ab", b"\n" + b"\xff" * 9 + b"\x01", b"\x7b" * 100_000],
    ids=["json", "cut short", "overflowing length", "nested groups"],
)
def test_an_undecodable_body_is_an_error(body, capfd):
    with pytest.raises(DecodeError, match="not valid OTLP protobuf"):
        parse(body)
    assert capfd.readouterr().err == ""


def test_an_oversized_body_is_an_error():
    with pytest.raises(DecodeError, match="over 64 MiB"):
        parse(bytes(limits.MAX_BODY_BYTES + 1))


def test_millions_of_empty_spans_are_refused_before_they_take_memory():
    message = request()
    message.resource_spans[0].scope_spans[0].spans.add(name="x" * (2**21 - 6))
    filler = message.resource_spans[0].scope_spans[0].SerializeToString()[-(2**21 + 2) :]
    body = message.SerializeToString().replace(filler, b"\x12\x00" * (len(filler) // 2))
    with pytest.raises(DecodeError, match=f"over {limits.MAX_SPANS:,} spans"):
        parse(body)


def test_invalid_utf8_is_replaced():
    body = request(span(1, {"k@": "v@"}, name="n@")).SerializeToString()
    for text in (b"k", b"v", b"n"):
        body = body.replace(text + b"@", text + b"\xff")
    row = to_spans([parse(body)]).select("name", "attributes").row(0)
    assert row == ("n\ufffd", '{"k\ufffd":"v\ufffd"}')


def test_a_damaged_array_costs_only_its_value():
    body = request(span(1, {"a": ["xyz"], "b": 1})).SerializeToString()
    spans = to_spans([parse(body.replace(b"\x03xyz", b"\x7fxyz"))])
    assert spans["attributes"].item() == '{"a":"[unreadable]","b":1}'


def test_whatever_parses_can_be_flattened():
    rng = random.Random(0)
    bodies = [random_request(seed).SerializeToString() for seed in range(30)]
    parsed = []
    for _ in range(3000):
        with suppress(DecodeError):
            parsed.append(parse(damaged(rng.choice(bodies), rng)))
    spans = to_spans(parsed)
    assert spans.height == sum(one.accepted for one in parsed) > 500
    assert_storable(spans)
