"""Small traces, written in milliseconds that a reader can check by hand."""

import json
import time
from dataclasses import dataclass, field
from itertools import count

import polars as pl

from tailgate_collector.span_table import SCHEMA

MS = 1_000_000
HOUR_MS = 3_600_000

_ids = count(1)


@dataclass
class Node:
    name: str
    start: float
    end: float
    children: tuple = ()
    attributes: dict = field(default_factory=dict)
    columns: dict = field(default_factory=dict)


def span(name, start, end, *children, attributes=None, **columns):
    """`columns` are those of the span table, such as kind or status."""
    return Node(name, start, end, children, attributes or {}, columns)


def rows(root, *, at_ms=0.0, resource=None):
    """One new trace, `at_ms` after the epoch."""
    trace, origin = next(_ids), round(at_ms * 1000) * 1000
    resource = json.dumps({"service.name": "shop"} | (resource or {}))
    found, pending = [], [(root, 0)]
    while pending:
        node, parent = pending.pop()
        row = {
            "trace_hi": 7,
            "trace_lo": trace,
            "span_id": next(_ids),
            "parent_id": parent,
            "follows": False,
            "name": node.name,
            "kind": 1,
            "start_ns": origin + round(node.start * MS),
            "end_ns": origin + round(node.end * MS),
            "status": 0,
            "attributes": json.dumps(node.attributes),
            "resource": resource,
        } | node.columns
        found.append(row)
        pending += [(child, row["span_id"]) for child in reversed(node.children)]
    return found


def table(*traces):
    """A span table of trees, or of lists that `rows` made."""
    lists = (rows(trace) if isinstance(trace, Node) else trace for trace in traces)
    return pl.DataFrame([row for trace in lists for row in trace], SCHEMA)


def traffic(roots, *, hours_ago=0.5, apart_ms=100, **resource):
    """One trace for each tree, in turn. `release=` and `environment=` label them."""
    names = {"release": "service.version", "environment": "deployment.environment.name"}
    resource = {names.get(key, key): value for key, value in resource.items()}
    began = time.time() * 1000 - hours_ago * HOUR_MS
    return table(
        *(rows(root, at_ms=began + n * apart_ms, resource=resource) for n, root in enumerate(roots))
    )
