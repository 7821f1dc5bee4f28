"""Whether a lake gives the same facts and verdicts as one node, however its spans arrive.

    python -m benchmarks.lake_equality [--spans 1000000] [TRACE_FILE_OR_FOLDER ...]

Simulated spans, and those of the files, are shuffled, sent as OTLP to two receivers, and a tenth
of them sent again. One node gets each once, in order. It needs `weed` on the PATH, and takes over
two minutes, for which both wait for missing roots.
"""

import argparse
import http.client
import json
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import polars as pl
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks import stores
from benchmarks.ingest import deliver
from benchmarks.lake_cost import Cluster
from benchmarks.simulation import simulate
from tailgate_analysis import connect
from tailgate_budgets import TailgateError
from tailgate_collector import files
from tailgate_collector.pipeline.merge import one_of_each
from tailgate_sql.store.rebuild import WAIT_FOR_PARENT_S
from tests.cluster.lakes import VIEWS
from tests.support.processes import serving, tailgate

_PER_EXPORT = 500


def simulated(spans):
    each, began = spans // 8 // len(stores.RELEASES), time.time_ns() - 20 * 3600 * 10**9
    for number, (release, world) in enumerate(stores.RELEASES.items()):
        run = simulate(world, each + each // 8, number)
        run["arrival_ms"] *= 9 * 3_600_000 / run["arrival_ms"][-1]
        yield stores.span_table(run, release, began + number * 9 * 3600 * 10**9)


def read(paths):
    for path in sorted(file for each in paths for file in [each, *each.rglob("*")]):
        if path.is_file():
            try:
                with path.open("rb") as stream:
                    yield from [each.spans for each in files.read(stream, str(path))]
            except TailgateError:
                continue


def _fill(value, plain):
    if isinstance(plain, dict):
        _add(value.kvlist_value.values, plain)
    elif isinstance(plain, list):
        value.array_value.SetInParent()
        for each in plain:
            _fill(value.array_value.values.add(), each)
    elif plain is not None:
        kind = {str: "string", bool: "bool", int: "int", float: "double"}[type(plain)]
        setattr(value, f"{kind}_value", plain)


def _add(pairs, plain):
    for key, each in plain.items():
        _fill(pairs.add(key=key).value, each)


def encoded(spans):
    request = ExportTraceServiceRequest()
    for (resource, scope), own in spans.group_by("resource", "scope"):
        _add((block := request.resource_spans.add()).resource.attributes, json.loads(resource))
        (scoped := block.scope_spans.add()).scope.name = scope or ""
        for row in own.iter_rows(named=True):
            span = scoped.spans.add(
                trace_id=row["trace_hi"].to_bytes(8) + row["trace_lo"].to_bytes(8),
                span_id=row["span_id"].to_bytes(8),
                parent_span_id=row["parent_id"].to_bytes(8) if row["parent_id"] else b"",
                name=row["name"],
                kind=row["kind"],
                start_time_unix_nano=row["start_ns"],
                end_time_unix_nano=row["end_ns"],
                status={"code": row["status"], "message": row["status_message"]},
            )
            _add(span.attributes, json.loads(row["attributes"]))
            for event in json.loads(row["events"] or "[]"):
                added = span.events.add(name=event["name"], time_unix_nano=event["time_ns"])
                _add(added.attributes, event.get("attributes") or {})
    return request.SerializeToString()


def send(urls, spans):
    bodies = [encoded(each) for each in spans.iter_slices(_PER_EXPORT)]

    def sender(number):
        connection = http.client.HTTPConnection(urls[number % len(urls)][7:], timeout=60)
        for body in bodies[number::8]:
            deliver(connection, body)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(sender, range(8)))


def answers(url, budgets):
    connection, found = connect(url=url, budgets=budgets), {}
    for view in VIEWS:
        found[view] = connection.sql(f"SELECT count(*), sum(hash(v)) FROM {view} AS v").row(0)
    for exact in (False, True):
        status = connection.budget_status(since="all", environment="all", exact=exact)
        found[f"verdicts, exact={exact}"] = status.sort(pl.all())
    found["regressions"] = connection.sql(
        "FROM regressions ORDER BY ALL", since="all", environment="all"
    )
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spans", type=int, default=1_000_000)
    parser.add_argument("paths", type=Path, nargs="*")
    options = parser.parse_args()
    spans = one_of_each(pl.concat([*simulated(options.spans), *read(options.paths)]))
    shuffled = pl.concat([spans, spans.sample(fraction=0.1, seed=1)]).sample(
        fraction=1, shuffle=True, seed=2
    )
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "budgets.toml").write_text(stores.BUDGETS)
        node, cluster = stack.enter_context(serving(folder)), Cluster(stack, 2, receivers=2)
        send([node.otlp_http_url], spans)
        send(cluster.receivers, shuffled)
        time.sleep(WAIT_FOR_PARENT_S + 45)
        proposed = tailgate(
            "init", "--since", "all", "--environment", "all", "--budgets", "all.toml", cwd=folder
        )
        assert proposed.returncode == 0, proposed.stderr
        ours, theirs = (answers(each.url, folder / "all.toml") for each in (cluster, node))
        print(connect(url=cluster.url).sql("SELECT accepted, duplicate, refused FROM health"))
    differing = 0
    for name, expected in theirs.items():
        is_frame = isinstance(expected, pl.DataFrame)
        is_same = expected.equals(ours[name]) if is_frame else expected == ours[name]
        print(f"{name}: {len(expected) if is_frame else expected[0]:,} rows, the same: {is_same}")
        if not is_same:
            differing += 1
            print(pl.concat([expected, ours[name]]).unique(keep="none") if is_frame else ours[name])
    sys.exit(differing)


if __name__ == "__main__":
    main()
