"""Simulated runs as span tables, so that tests go through the store."""

import json
import time

from benchmarks.stores import span_table


def spans_of(run, release, hours_ago):
    began = time.time_ns() - round((hours_ago * 3.6e6 + run["arrival_ms"][0]) * 1e6)
    return span_table(run, release, began)


def as_json(result):
    assert result.code == 0, result.err
    return json.loads(result.out)
