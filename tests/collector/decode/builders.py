"""OTLP requests made with the stock protobuf classes, and seeded damage to them."""

import base64
import json
import random

import duckdb
from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from tailgate_collector.span_table import SCHEMA

START = 1_700_000_000 * 10**9
TRACE_ID = bytes(range(0xF0, 0x100))

TEXTS = ["", "a", "b", "héllo ☃ 😀", 'say "hi"\\', "\0\x01\x1f\x7f\n\t\b\f\r", "\u2028/"]
DOUBLES = [0.0, -0.0, 1.0, 0.1, 1e-7, 1e16, 1e300, 5e-324, *map(float, ("nan", "inf", "-inf"))]
SCALARS = [*TEXTS, *DOUBLES, None, True, False, 0, -1, 2**63 - 1, -(2**63), b"", b"\xff\xfe\0\1"]


def any_value(value):
    if isinstance(value, list):
        return AnyValue(array_value={"values": [any_value(item) for item in value]})
    if isinstance(value, dict):
        return AnyValue(kvlist_value={"values": key_values(value)})
    kinds = {str: "string", bool: "bool", int: "int", float: "double", bytes: "bytes"}
    return AnyValue() if value is None else AnyValue(**{f"{kinds[type(value)]}_value": value})


def key_values(attributes):
    pairs = attributes.items() if isinstance(attributes, dict) else attributes
    return [KeyValue(key=key, value=any_value(value)) for key, value in pairs]


def span(number=1, attributes=(), **fields):
    defaults = {
        "trace_id": TRACE_ID,
        "span_id": number.to_bytes(8),
        "name": "work",
        "start_time_unix_nano": START,
        "end_time_unix_nano": START + 1000,
    }
    return Span(attributes=key_values(attributes), **defaults | fields)


def request(*spans, service="rag"):
    resource = {"attributes": key_values({"service.name": service})}
    scope = {"scope": {"name": "lib"}, "spans": spans}
    return ExportTraceServiceRequest(
        resource_spans=[{"resource": resource, "scope_spans": [scope]}]
    )


def as_json(message):
    """The specification's JSON: hex ids and numbered enums."""

    def hex_ids(item):
        ids = {"traceId", "spanId", "parentSpanId"} & item.keys()
        return item | {key: base64.b64decode(item[key]).hex() for key in ids}

    stock = json.dumps(MessageToDict(message, use_integers_for_enums=True))
    return json.dumps(json.loads(stock, object_hook=hex_ids)).encode()


def random_request(seed):
    rng = random.Random(seed)

    def some(make, most):
        return [make() for _ in range(rng.randint(0, most))]

    def value():
        if rng.random() < 0.85:
            return rng.choice([*SCALARS, rng.random() * 10.0 ** rng.randint(-30, 30)])
        return rng.choice([list, dict])(some(lambda: [rng.choice(TEXTS), value()], 2))

    def pairs():
        return some(lambda: (rng.choice(TEXTS), value()), 4)

    def described(**fields):
        return {"attributes": key_values(pairs()), **fields}

    def one_span():
        time = rng.choice([0, START, 2**64 - 1])
        return span(
            rng.randrange(10),
            pairs(),
            parent_span_id=rng.choice([b"", bytes(8), rng.randbytes(8), rng.randbytes(8), b"odd"]),
            name=rng.choice(TEXTS),
            kind=rng.randrange(8),
            trace_state=rng.choice(TEXTS),
            status=rng.choice([None, {"code": rng.randrange(4), "message": rng.choice(TEXTS)}]),
            events=some(lambda: described(name=rng.choice(TEXTS), time_unix_nano=time), 2),
            dropped_events_count=rng.choice([0, 3]),
            links=some(
                lambda: described(trace_id=TRACE_ID, span_id=rng.choice([b"", b"8" * 8])), 2
            ),
        )

    def scope():
        return {"scope": rng.choice([None, {"name": "lib"}]), "spans": some(one_span, 4)}

    def resource():
        return {"resource": rng.choice([None, described()]), "scope_spans": some(scope, 2)}

    return ExportTraceServiceRequest(resource_spans=some(resource, 3))


def damaged(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data) + 1)
        patch = rng.choice([rng.randbytes(1), rng.randbytes(1), b"\xff" * 9 + b"\x01", b"", b"0"])
        data[at : at + rng.choice([len(patch), len(patch), 1])] = patch
    return bytes(data)


def with_wrong_types(value, rng):
    """Parsed JSON with a few of its parts replaced by something else."""
    if rng.random() < 0.03:
        return rng.choice(
            [None, True, -1, 1e308, 10**400, float("nan"), "", "\ud800", "²", "1e99", [], [[1]], {}]
        )
    if isinstance(value, dict):
        return {key: with_wrong_types(item, rng) for key, item in value.items()}
    if isinstance(value, list):
        return [with_wrong_types(item, rng) for item in value]
    return value


def assert_storable(spans):
    assert spans.schema == SCHEMA
    assert not any(spans[name].has_nulls() for name in SCHEMA.names()[:12])
    assert (spans["end_ns"] >= spans["start_ns"]).all()
    texts = spans.select("attributes", "resource", "events", "links").unpivot()
    with duckdb.connect() as database:
        database.register("texts", texts.to_arrow())
        assert database.sql("FROM texts WHERE NOT json_valid(value)").fetchall() == []
