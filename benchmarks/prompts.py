"""What large attribute values cost, beside an earlier release in the same run.

    python -m benchmarks.prompts [--release CHECKOUT] [report] [ingest] [late]

The spans are simulated. A prompt is words drawn at random from a vocabulary of 5,000, by Zipf's
law, and no two are alike; zstd makes it about three times smaller.
"""

import argparse
import http.client
import os
import string
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks import measuring
from benchmarks.ingest import SENDERS, deliver
from tests.support.processes import eventually, serving

BUDGETS = '[actions.chat]\np95 = "500ms"\n'
_rng = np.random.default_rng(0)
_WORDS = np.array(["".join(_rng.choice([*string.ascii_lowercase], 2 + n % 8)) for n in range(5000)])
_TEXT = " ".join(_WORDS[_rng.zipf(1.1, 12_000_000) % len(_WORDS)])


def prompt(length):
    start = _rng.integers(len(_TEXT) - length)
    return f'"{start}":\n' + _TEXT[start : start + length]


def export(spans):
    """Each span is its trace, id, parent, name, start and length in ms, and its prompt's length."""
    request = ExportTraceServiceRequest()
    block = request.resource_spans.add()
    block.resource.attributes.add(key="service.name").value.string_value = "rag"
    block.resource.attributes.add(key="tailgate.simulated").value.bool_value = True
    added = block.scope_spans.add().spans
    for trace, own, parent, name, start_ms, ms, length in spans:
        span = added.add(trace_id=trace, span_id=own, parent_span_id=parent, name=name)
        span.start_time_unix_nano, span.end_time_unix_nano = (
            round(at * 1e6) for at in (start_ms, start_ms + ms)
        )
        span.attributes.add(key="tier").value.string_value = "pro"
        if length:
            span.attributes.add(key="input.value").value.string_value = prompt(length)
    return request.SerializeToString()


def chats(count, own_length, call_length):
    """Exports of 50 requests each."""
    spans, began = [], time.time() * 1000 - count * 50 - 5000
    for n in range(count):
        trace, root, ms = os.urandom(16), os.urandom(8), 500 * _rng.lognormal(0, 0.3)
        spans += [
            (trace, root, b"", "chat", began + n * 50, ms, own_length()),
            (trace, os.urandom(8), root, "ann_search", began + n * 50, ms / 5, 0),
            (trace, os.urandom(8), root, "llm", began + n * 50 + ms / 4, ms / 2, call_length()),
        ]
    return [export(spans[at : at + 150]) for at in range(0, len(spans), 150)]


def store_all(server, bodies, total):
    def sender(share):
        connection = http.client.HTTPConnection(server.otlp_http_url.removeprefix("http://"))
        for body in share:
            deliver(connection, body)

    with ThreadPoolExecutor(SENDERS) as pool:
        list(pool.map(sender, (bodies[n::SENDERS] for n in range(SENDERS))))
    with httpx.Client(base_url=server.otlp_http_url) as client:
        eventually(lambda: client.get("/healthz").json()["accepted"] == total, 600)


def report(program, folder):
    found = []
    for length in (0, 35_000):
        (place := folder / str(length)).mkdir()
        (place / "budgets.toml").write_text(BUDGETS)
        with serving(place, "--no-dashboard", program=program) as server:
            store_all(server, chats(2000, lambda: length, int), 6000)  # noqa: B023
        found.append(min((measuring.run(program, place, "report") for _ in range(3)), key=_time))
    yield f"report on 2,000 requests: {found[0]}"
    yield f"the same with 35 KB each: {found[1]} ({_time(found[1]) / _time(found[0]):.2f} ×)"


def _time(use):
    return use.seconds


def ingest(program, folder):
    def length():
        return _rng.integers(20_000, 50_000)

    bodies = chats(8000, length, length)
    (folder / "budgets.toml").write_text(BUDGETS)
    with (
        serving(folder, program=program) as server,
        measuring.watching(server.process.pid) as use,
    ):
        store_all(server, bodies, 24_000)
    megabytes, stored = sum(map(len, bodies)) / 1e6, (folder / "tailgate.duckdb").stat().st_size
    yield f"{megabytes:.0f} MB at {megabytes / use.seconds:.1f} MB/s: {use}"
    yield f"stored in {stored / 1e6:.0f} MB; rebuild: {measuring.run(program, folder, 'rebuild')}"


def late(program, folder):
    trace, root, began = os.urandom(16), os.urandom(8), time.time() * 1000 - 60_000
    spans = [(trace, root, b"", "agent", began, 51_000, 50_000)]
    spans += [(trace, os.urandom(8), root, "llm", began + n * 10, 9, 50_000) for n in range(5004)]
    with serving(folder, "--no-dashboard", program=program) as server:
        store_all(server, [export(spans[at : at + 100]) for at in range(0, 5000, 100)], 5000)
    with serving(folder, "--no-dashboard", program=program) as server:
        store_all(server, chats(1, int, int), 5003)  # so that it has imported what it needs
        time.sleep(3)
        with measuring.watching(server.process.pid) as use:
            store_all(server, [export(spans[5000:])], 5008)
    yield f"five more spans for a trace of 5,000: {use}, {use.written_mb:.1f} MB written"


def main():
    cases = {case.__name__: case for case in (report, ingest, late)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(cases))
    measuring.add_release_option(parser)
    options = parser.parse_args()
    for case in options.cases:
        for name, program in measuring.programs(options).items():
            with tempfile.TemporaryDirectory() as scratch:
                for line in cases[case](program, Path(scratch)):
                    print(f"{name}: {line}", flush=True)


if __name__ == "__main__":
    main()
