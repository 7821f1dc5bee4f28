"""Fills a store with simulated chat traffic, through the real writer."""

import shutil
import subprocess
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import orjson
import polars as pl

from benchmarks.simulation import DAY_MS, STEPS, World, durations, simulate
from tailgate_collector.pipeline.writer import Writer
from tailgate_collector.span_table import SCHEMA
from tailgate_sql.store import Store

BUDGETS = """
window = "30d"
[actions.chat]
p95 = "1.2s"
p99 = "2s"
ttft = { p95 = "600ms" }
[actions.chat.steps]
auth = "20ms"
ann_search = "120ms"
queue = "300ms"
prefill = "250ms"
decode = "900ms"
"""
RELEASES = {"v1": World(), "v2": World(ann=3)}
SMALL, LARGE, HUGE = 60_000, 6_000_000, 13_000_000  # requests, of about eight spans each
_TOKENS = {"prefill": "input_tokens", "decode": "output_tokens"}
_REQUESTS_PER_WRITE = 12_000


def span_table(run, release, began_ns, attributes=None, resource=None):
    """`attributes` are the request's own."""
    own = orjson.dumps(attributes or {}).decode()
    count, rng = len(run["arrival_ms"]), np.random.default_rng(began_ns)
    high, low, root = rng.integers(1, 2**63, (3, count), dtype=np.uint64)
    clock = began_ns + (run["arrival_ms"] * 1e6).astype(np.int64)
    resource = {"service.name": "rag", "service.version": release, **(resource or {})}
    resource["tailgate.simulated"] = True

    def spans(name, span_id, parent_id, ms):
        tokens = _TOKENS.get(name)
        attributes = pl.lit("{}" if name in STEPS else own)
        if tokens:
            counts = pl.Series(run[tokens].astype(int)).cast(pl.String)
            attributes = pl.lit(f'{{"gen_ai.usage.{tokens}":' + counts + "}")
        end = clock + np.nan_to_num(ms * 1e6).astype(np.int64)
        columns = {"trace_hi": high, "trace_lo": low, "span_id": span_id, "parent_id": parent_id}
        table = pl.DataFrame(columns | {"start_ns": clock, "end_ns": end})
        return end, table.with_columns(name=pl.lit(name), attributes=attributes).filter(
            ~np.isnan(ms)
        )

    tables = [spans("chat", root, root * 0, durations(run))[1]]
    for step in STEPS:
        clock, table = spans(step, rng.integers(1, 2**63, count, dtype=np.uint64), root, run[step])
        tables.append(table)
    shared = {"follows": False, "kind": 1, "status": 0, "resource": orjson.dumps(resource).decode()}
    filled = pl.concat(tables).with_columns(**{name: pl.lit(v) for name, v in shared.items()})
    return pl.concat([SCHEMA.to_frame(), filled], how="diagonal_relaxed").cast(SCHEMA)


def labelled_table(run, began_ns, **labels):
    """`labels` are arrays: each request's `release`, and its `tier`, `pod` or `region`."""
    keys = {"pod": "k8s.pod.name", "region": "cloud.region"}
    tables = []
    groups = pl.DataFrame(labels).with_row_index().group_by(*labels, maintain_order=True)
    for n, group in enumerate(groups.agg("index").rows(named=True)):
        rows, release = group.pop("index"), group.pop("release")
        resource = {keys[key]: group.pop(key) for key in keys if key in group}
        part = {name: values[rows] for name, values in run.items()}
        tables.append(span_table(part, release, began_ns + n, group, resource))
    return pl.concat(tables)


def week(folder, requests):
    """A folder with budgets and a store of so many requests in a week, made once."""
    if not (place := Path(folder, str(requests))).exists():
        (part := place.with_suffix(".part")).mkdir(parents=True)
        (part / "budgets.toml").write_text(BUDGETS)
        if copied := LARGE * (requests > LARGE):
            shutil.copy(week(folder, LARGE) / "tailgate.duckdb", part)
        each = (requests - copied) // len(RELEASES)
        fill(part / "tailgate.duckdb", RELEASES, each, days=7, seed=copied)
        part.rename(place)
    return place


def fill_as_released(checkout, folder, requests):
    """By the code of an earlier commit, and so in its format."""
    script = (
        "import pathlib, sys; from benchmarks import simulation, stores; "
        "worlds = {'v1': simulation.World(), 'v2': simulation.World(ann=3)}; "
        "stores.fill(pathlib.Path(sys.argv[1]), worlds, int(sys.argv[2]))"
    )
    arguments = Path(folder, "tailgate.duckdb").resolve(), str(requests // 2)
    python = checkout.resolve() / ".venv/bin/python"
    subprocess.run([python, "-c", script, *arguments], cwd=checkout, check=True)


def fill(path, releases, requests_each, days=None, seed=0):
    """`releases` maps names to worlds. They follow one another, and the last ends now.

    With `days`, arrivals are moved closer or further apart to take so long in all.
    """
    runs = {
        name: simulate(world, requests_each, seed + n)
        for n, (name, world) in enumerate(releases.items())
    }
    for run in runs.values() if days else ():
        run["arrival_ms"] *= days * DAY_MS / len(runs) / run["arrival_ms"][-1]
    began = time.time_ns() - round(sum(run["arrival_ms"][-1] for run in runs.values()) * 1e6)
    with closing(Store.open(path)) as store:
        writer = Writer(store)
        for name, run in runs.items():
            for first in range(0, requests_each, _REQUESTS_PER_WRITE):
                part = {
                    key: values[first : first + _REQUESTS_PER_WRITE] for key, values in run.items()
                }
                writer.write(span_table(part, name, began + first))
            began += round(run["arrival_ms"][-1] * 1e6)
