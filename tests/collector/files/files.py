"""Small trace files, and reading them as if from a pipe."""

import io
import json
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import polars as pl

from tailgate_budgets.errors import TailgateError
from tailgate_collector.files import read
from tailgate_collector.span_table import SCHEMA

EXPORTS = Path(__file__).with_name("exports")


class Pipe(io.RawIOBase):
    """Cannot seek, and gives less than it is asked for."""

    def __init__(self, data):
        self.data = io.BytesIO(data)

    def read(self, size):
        return self.data.read(min(size, 3 if self.data.tell() < 12 else 60_000))


class Outcome(NamedTuple):
    spans: pl.DataFrame
    refused: Counter
    error: str | None

    @property
    def ids(self):
        return self.spans["span_id"].to_list()


def read_all(data):
    if not isinstance(data, bytes):
        data = json.dumps(data).encode()
    frames, refused, error = [SCHEMA.to_frame()], Counter(), None
    try:
        for chunk in read(Pipe(data), "traces.dat"):
            frames.append(chunk.spans)
            refused += chunk.refused
    except TailgateError as raised:
        error = str(raised)
        assert error.startswith("traces.dat")
        assert "\n" not in error
    return Outcome(pl.concat(frames), refused, error)


def framed(*payloads):
    return b"".join(len(payload).to_bytes(4) + payload for payload in payloads)


def jaeger_span(span_id, **fields):
    usual = {"operationName": "work", "startTime": 10, "duration": 5, "processID": "p1"}
    return {"spanID": span_id, **usual, **fields}


def jaeger_trace(*spans, trace_id="abc"):
    return {"traceID": trace_id, "spans": list(spans), "processes": {"p1": {"serviceName": "rag"}}}


def tags(values):
    types = {str: "string", bool: "bool", int: "int64"}
    return [{"key": k, "type": types[type(v)], "value": v} for k, v in values.items()]
