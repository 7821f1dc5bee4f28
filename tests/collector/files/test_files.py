"""Detection, streaming and damage."""

import gzip
import json
import random

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tailgate_collector.decode.compression import zstd
from tailgate_collector.files import read
from tests.collector.decode.builders import (
    as_json,
    assert_storable,
    damaged,
    request,
    span,
    with_wrong_types,
)
from tests.collector.files.files import Pipe, framed, jaeger_span, jaeger_trace, read_all, tags

REQUESTS = [request(span(n, {"text": "é☃"}), span(n + 1), service=f"s{n}") for n in (1, 3, 5)]
PROTOBUF = [message.SerializeToString() for message in REQUESTS]
LINES = [as_json(message) for message in REQUESTS]
DOCUMENTS = [json.loads(line) for line in LINES]
PRETTY = "\n".join(json.dumps(one, indent=2, ensure_ascii=False) for one in DOCUMENTS)

FORMS = {
    "json lines": b"\n".join(LINES),
    "crlf and blank lines": b"\r\n\r\n".join([b"", *LINES, b""]),
    "joined": b"".join(LINES),
    "joined with boms": b"".join(b"\xef\xbb\xbf" + line for line in LINES),
    "among metrics": b"\n".join([b'{"resourceMetrics":[]}', b"{}", *LINES]),
    "array": json.dumps(DOCUMENTS).encode(),
    "jaeger v3": "\n".join(json.dumps({"result": one}) for one in DOCUMENTS).encode(),
    **{
        f"pretty {encoding}": f"\n{PRETTY}".encode(encoding)
        for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")
    },
    "protobuf": b"".join(PROTOBUF),
    "frames": framed(b"", *PROTOBUF),
    "zstd frames": framed(*map(zstd.compress, PROTOBUF)),
    "zstd json frames": framed(*map(zstd.compress, LINES)),
}
COMPRESSIONS = {
    "plain": bytes,
    "gzip": lambda data: gzip.compress(data[:50], mtime=0) + gzip.compress(data[50:], mtime=0),
    "zstd": lambda data: zstd.compress(data[:50]) + zstd.compress(data[50:]),
}


@pytest.mark.parametrize("compression", COMPRESSIONS)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_spans(form, compression):
    outcome = read_all(COMPRESSIONS[compression](FORMS[form]))
    assert (outcome.ids, outcome.error) == ([1, 2, 3, 4, 5, 6], None)
    assert_frame_equal(outcome.spans, read_all(FORMS["protobuf"]).spans)


@pytest.mark.parametrize("data", [b"", b" \r\n", b"\xef\xbb\xbf", gzip.compress(b"", mtime=0)])
def test_an_empty_file_says_so(data):
    assert read_all(data).error.startswith("traces.dat is empty. Tailgate reads OTLP JSON, Jaeger")


@pytest.mark.parametrize(
    "data", [b"a,b\n1,2\n", b'{"a":1}', b'[{"id":1}]', b"\x89PNG\r\n\x1a\n\0", b"[table]\na = 1"]
)
def test_an_unknown_file_names_the_formats(data):
    assert "Tailgate reads OTLP JSON, Jaeger JSON, Tempo" in read_all(data).error


@pytest.mark.parametrize("form", ["json lines", "array", "pretty utf-16", "protobuf", "frames"])
def test_a_cut_file_keeps_every_whole_span(form):
    outcome = read_all(FORMS[form][: -200 if "pretty" in form else -20])
    assert outcome.ids == [1, 2, 3, 4, 5]
    assert outcome.spans["resource"][-1] == '{"service.name":"s5"}'
    assert "cut short at" in outcome.error


@pytest.mark.parametrize("compression", ["gzip", "zstd"])
def test_cut_compression_is_named(compression):
    compress = COMPRESSIONS[compression]
    outcome = read_all(compress(FORMS["json lines"]) + compress(LINES[0])[:8])
    assert outcome.ids == [1, 2, 3, 4, 5, 6]
    assert f"the {compression} data is cut short at byte" in outcome.error


@pytest.mark.parametrize("compression", ["gzip", "zstd"])
def test_damaged_compression_keeps_what_comes_before(compression):
    outcome = read_all(COMPRESSIONS[compression](FORMS["json lines"]) + b"not compressed")
    assert outcome.ids == [1, 2, 3, 4, 5, 6]
    assert f"the {compression} data is damaged" in outcome.error


@pytest.mark.parametrize(
    ("written", "stored"),
    [
        ("NaN", '"NaN"'),
        ("-Infinity", '"-Infinity"'),
        (str(2**70), f'"{2**70}"'),
        ('"a\\ud800"', '"a\ufffd"'),
    ],
)
def test_values_that_strict_parsers_refuse_are_read(written, stored):
    trace = jaeger_trace(jaeger_span("1", tags=[{"key": "k", "value": "HERE"}]))
    outcome = read_all(json.dumps(trace).replace('"HERE"', written).encode())
    assert (outcome.spans["attributes"].item(), outcome.error) == (f'{{"k":{stored}}}', None)


def test_a_line_cut_anywhere_does_not_cost_the_lines_after_it():
    for size in range(2, len(LINES[1]), 2):
        outcome = read_all(b"\n".join([LINES[0], LINES[1][:size], LINES[2]]))
        assert {1, 2, 5, 6} <= set(outcome.ids)
        assert not outcome.refused
        assert "at line 2," in outcome.error


@pytest.mark.parametrize("join", [framed, lambda *parts: b"".join(parts)])
def test_a_damaged_block_does_not_cost_the_others(join):
    outcome = read_all(
        join(PROTOBUF[0], PROTOBUF[1].replace(b"\x04work", b"\x7fwork"), PROTOBUF[2])
    )
    assert outcome.ids == [1, 2, 5, 6]
    assert "damaged" in outcome.error


def test_endless_damage_stops_the_reading_and_says_so():
    outcome = read_all(LINES[0] + b"\n{oops" * 5000)
    assert outcome.ids == [1, 2]
    assert "(the first of 1,000 faults), and reading stopped at line 1,002" in outcome.error


def test_a_large_document_keeps_a_resource_that_follows_its_spans():
    document = json.loads(as_json(request(*(span(n + 1, {"p": "x" * 5000}) for n in range(800)))))
    block = document["resourceSpans"][0]
    block["resource"] = block.pop("resource")
    block["scopeSpans"][0]["scope"] = block["scopeSpans"][0].pop("scope")
    outcome = read_all(document)
    assert (outcome.ids, outcome.error) == (list(range(1, 801)), None)
    assert outcome.spans.select("resource", "scope").unique().rows() == [
        ('{"service.name":"rag"}', "lib")
    ]


def test_a_jaeger_trace_may_be_larger_than_the_window():
    spans = [jaeger_span(f"{n + 1:x}", tags=tags({"p": "x" * 5000})) for n in range(800)]
    outcome = read_all({"data": [jaeger_trace(*spans)]})
    assert (outcome.ids, outcome.error) == (list(range(1, 801)), None)


def test_one_large_protobuf_block_is_read_in_parts():
    message = request(*(span(n + 1, {"p": "x" * 50_000}) for n in range(200)))
    outcome = read_all(message.SerializeToString())
    assert (outcome.ids, outcome.error) == (list(range(1, 201)), None)
    assert outcome.spans["resource"].unique().to_list() == ['{"service.name":"rag"}']


def test_the_first_chunk_comes_before_the_file_is_read():
    pipe = Pipe(framed(request(*map(span, range(1, 701))).SerializeToString()) * 200)
    chunks = read(pipe, "big")
    sizes = [next(chunks).spans.height]
    assert pipe.data.tell() < len(pipe.data.getvalue()) / 2
    sizes += [chunk.spans.height for chunk in chunks]
    assert (sum(sizes), max(sizes)) == (140_000, 50_000)


@pytest.mark.parametrize("opener", [b"[", b'{"data":', b'{"resourceSpans":[', b'{"a":'])
def test_endless_nesting_is_one_clear_error(opener):
    assert "nested too deeply" in read_all(opener * 50_000).error


def test_damage_gives_storable_spans_and_at_most_a_clear_error():
    rng = random.Random(0)
    rich = jaeger_span(
        "1",
        tags=tags({"span.kind": "client", "n": 1, "error": True}),
        logs=[{"timestamp": 1, "fields": tags({"event": "e"})}],
        references=[{"refType": "CHILD_OF", "traceID": "abc", "spanID": "2"}],
    )
    jaeger = {"data": [jaeger_trace(rich, rich)]}
    files = [pack(data) for data in FORMS.values() for pack in COMPRESSIONS.values()]
    frames = []
    for _ in range(200):
        frames.append(read_all(damaged(rng.choice(files), rng)).spans)
        frames.append(read_all(with_wrong_types(jaeger, rng)).spans)
    spans = pl.concat(frames)
    assert spans.height > 300
    assert_storable(spans)
