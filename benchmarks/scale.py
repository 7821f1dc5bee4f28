"""Whether the cost of an answer follows the traffic, on simulated stores of a week.

    python -m benchmarks.scale [--folder KEEP_THE_STORES_HERE] [--release CHECKOUT] [CASE...]

The cases are commands, trace, notice, actions and migration, which needs --release. The stores take
about 20 minutes to make. The release is measured on a store that it wrote, of 1.3 million requests.
"""

import argparse
import http.client
import shutil
import tempfile
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import duckdb
import polars as pl

from benchmarks import measuring, stores
from benchmarks.ingest import deliver, ingesting
from benchmarks.stores import HUGE, LARGE, SMALL
from tailgate_analysis import connect
from tailgate_collector.pipeline import Writer
from tailgate_sql.store import Store
from tests.support.otlp import as_protobuf, otlp_spans
from tests.support.processes import COMMAND, eventually, serving
from tests.support.spans import span, traffic


def released_store(options):
    """A folder with ten million spans in format 1."""
    if not (place := options.folder / "released").exists():
        place.mkdir(parents=True)
        (place / "budgets.toml").write_text(stores.BUDGETS)
        stores.fill_as_released(options.release, place, 1_300_000)
    return place


def contenders(options, *sizes):
    for size in sizes:
        yield f"this, {size:,} requests", COMMAND, stores.week(options.folder, size)
    if options.release:
        program = measuring.programs(options)["release"]
        yield "release, 1,300,000 requests", program, released_store(options)


def _wait_for_monitor(server):
    def is_idle():
        with measuring.watching(server.process.pid) as use:
            time.sleep(2)
        return use.cpu_s < 0.2

    eventually(is_idle, 300)


def commands(options):
    """The least of three runs. CPU is the command's and the server's together."""
    for name, program, place in contenders(options, SMALL, LARGE):
        with serving(place, "--no-dashboard", program=program) as server:
            _wait_for_monitor(server)
            for arguments in (["check"], ["report"], ["check", "--url", server.url]):
                runs = []
                for _ in range(3):
                    with measuring.watching(server.process.pid) as served:
                        own = measuring.run(program, place, *arguments)
                    runs.append((own.cpu_s + served.cpu_s, own.peak_mb, served.peak_mb))
                cpu_s, own_mb, server_mb = map(min, zip(*runs, strict=True))
                yield (
                    f"{name}: {' '.join(arguments[:2])} {own.failure or ''} {cpu_s:.2f} s of CPU; "
                    f"{own_mb:.0f} MB, and {server_mb:.0f} MB in the server"
                )


def trace(options):
    for size in (SMALL, LARGE, HUGE):
        path = stores.week(options.folder, size) / "tailgate.duckdb"
        with duckdb.connect(path, read_only=True) as plain:
            ids = plain.execute("SELECT trace_id FROM requests USING SAMPLE 9 (reservoir, 1)")
            ids = [id_ for (id_,) in ids.fetchall()]
        tg, medians = connect(path), []
        for find in (tg.waterfall, lambda id_: tg.sql("FROM trace(?)", [id_])):  # noqa: B023
            medians.append(sorted(_seconds(find, id_) for id_ in ids)[len(ids) // 2] * 1000)
        yield f"{size:,} requests: a waterfall {medians[0]:.0f} ms; trace(id) {medians[1]:.0f} ms"


def _seconds(work, *arguments):
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def notice(options):
    """From the sending of one request over a `max` until its alert, with traffic going on."""
    names = [f"rare {_word(n)}" for n in range(5)]
    budgets = stores.BUDGETS + "".join(f'[actions."{name}"]\nmax = "1ms"\n' for name in names)
    for size in (SMALL, HUGE):
        with tempfile.TemporaryDirectory() as scratch, _webhook() as (url, messages):
            shutil.copy(stores.week(options.folder, size) / "tailgate.duckdb", scratch)
            alerts = f'[[alerts]]\ntype = "webhook"\nurl = "{url}"\n'
            Path(scratch, "budgets.toml").write_text(budgets + alerts)
            with serving(scratch) as server, ingesting(server.otlp_http_url, 2000):
                eventually(lambda: messages, 120)
                found = [_seconds(_alert_of, server, name, messages) for name in names]
        yield f"{size:,} requests: an alert after {', '.join(f'{s:.1f}' for s in found)} s"


def _alert_of(server, action, messages):
    connection = http.client.HTTPConnection(server.otlp_http_url.removeprefix("http://"))
    deliver(connection, as_protobuf(otlp_spans([50], action=action)))
    eventually(lambda: any(action in message for message in messages), 120)


@contextmanager
def _webhook():
    messages = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            messages.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
            self.send_response_only(204)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/", messages
        server.shutdown()


def actions(options):
    roots = [span(f"job {_word(n)}", 0, 5 + n % 7) for n in range(4999) for _ in range(4)]
    roots += [span("chat", 0, 50 + n % 9) for n in range(500)]
    sides = (("v1", 3), ("v2", 1.5))
    spans = pl.concat(traffic(roots, release=name, hours_ago=hours) for name, hours in sides)
    with tempfile.TemporaryDirectory() as scratch:
        Writer(store := Store.open(Path(scratch, "made.duckdb"))).write(spans)
        store.close()
        measuring.run(COMMAND, scratch, "export", "--db", "made.duckdb", "spans.parquet")
        for name, program in measuring.programs(options).items():
            db = "--db", f"{name}.duckdb"
            measuring.run(program, scratch, "import", *db, "spans.parquet")
            use = measuring.run(program, scratch, "compare", *db, "--baseline", "v1", limit_s=60)
            yield f"{name}: compare with 5,000 actions: {use}"


def _word(number):
    return "".join(
        ["zo", "vi", "ki", "lo", "mu", "na", "pe", "ri", "so", "tu"][int(digit)]
        for digit in f"{number:04}"
    )


def migration(options):
    """Killed three times, and then left to finish."""
    totals = """
        SELECT count(*), bit_xor(hash(trace_id, span_id, duration_ms)) FROM spans
        UNION ALL SELECT count(*), bit_xor(hash(trace_id, duration_ms)) FROM requests ORDER BY 1
    """
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(released_store(options), scratch, dirs_exist_ok=True)
        tg = connect(Path(scratch, "tailgate.duckdb"), budgets=Path(scratch, "budgets.toml"))
        before = tg.sql(totals)
        for limit_s in (1.5, 4, 15, 3600):
            use = measuring.run(COMMAND, scratch, "rebuild", limit_s=limit_s)
            reader = tg.source.reader
            done = 0 if reader.has_old_format() else reader.rules()[1]
            ending, use.failure = "killed" if use.failure else "ended", None
            yield f"rebuild {ending} after {use}; {done:.0%} done"
        assert tg.sql(totals).equals(before)
        rolled, exact = (tg.budget_status(since="all", exact=each) for each in (False, True))
        assert set(rolled["method"]) == {"rollups"}
        assert rolled["requests"].equals(exact["requests"])
        yield f"all {before[1, 0]:,} spans and {before[0, 0]:,} requests are as they were"
        if not (kept := options.folder / "1300000").exists():
            shutil.copytree(scratch, kept)


def main():
    cases = {case.__name__: case for case in (commands, trace, notice, actions, migration)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(cases)[:-1])
    parser.add_argument("--folder", type=Path)
    measuring.add_release_option(parser)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        options.folder = options.folder or Path(scratch)
        for case in options.cases:
            for line in cases[case](options):
                print(line, flush=True)


if __name__ == "__main__":
    main()
