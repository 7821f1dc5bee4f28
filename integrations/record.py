"""Saves a few requests' spans as the rows of `tailgate export`, for the tests to replay."""

import json
import socket
import sys
from pathlib import Path
from statistics import median

import polars as pl

from integrations.cases import HERE
from tests.support.processes import tailgate

KEPT_REQUESTS = 3
DERIVED = ["service", "step", "started_at", "duration_ms", "critical_ms"]
PRIVATE = ("host.", "os.", "process.", "container.", "service.instance.")
LONGEST_TEXT = 2000  # longer values are prompts, stack traces or serialised objects


def record(case, requests, folder):
    middle = median(request["duration_ms"] for request in requests)
    typical = sorted(requests, key=lambda request: abs(request["duration_ms"] - middle))
    traces = ", ".join(f"'{request['trace_id']}'" for request in typical[:KEPT_REQUESTS])
    tailgate("export", "kept.parquet", "--where", f"trace_id IN ({traces})", cwd=folder, check=True)
    spans = pl.read_parquet(folder / "kept.parquet").drop(DERIVED).sort("start_ns").to_dicts()
    text = "".join(json.dumps(_scrubbed(span)) + "\n" for span in spans)
    for path in (folder, case.folder, HERE.parent, sys.base_prefix, Path.home()):
        text = text.replace(str(path), "/app")
    case.fixture.write_text(text.replace(f"@{socket.gethostname()}", "@host"), "utf-8")


def _scrubbed(span):
    span["attributes"] = json.dumps(_kept(json.loads(span["attributes"])))
    resource = _kept(json.loads(span["resource"]))
    span["resource"] = json.dumps(resource | {"tailgate.simulated": True})
    if span["events"]:
        events = json.loads(span["events"])
        span["events"] = json.dumps([e | {"attributes": _kept(e["attributes"])} for e in events])
    return {column: value for column, value in span.items() if value is not None}


def _kept(attributes):
    return {
        key: value
        for key, value in attributes.items()
        if not key.startswith(PRIVATE) and len(str(value)) <= LONGEST_TEXT
    }
