"""Checks the load generator on loopback: the tail it reports, and the schedule it keeps.

    python -m benchmarks.load [--quick]

The server is simulated: it answers after a fixed time. Linux only, because it pins processes.
"""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import aiohttp
import numpy as np

from tailgate_analysis import connect
from tests.support.load_server import bare_server
from tests.support.processes import COMMAND, environment, eventually

SERVICE_MS = 20
FREEZE_S = 2
FREEZE_RATE = 200
FAST_RATE = 2000
MOST_LAG_MS = 5
RANKS = (50, 95, 99)
CORES = sorted(os.sched_getaffinity(0))


def start_load(folder, server, rate, seconds):
    """The generator has the first core, and the server the last."""
    os.sched_setaffinity(server.process.pid, CORES[-1:])
    options = ["--rate", rate, "--duration", seconds, "--warm-up", 1, "--format", "json"]
    return subprocess.Popen(
        [*COMMAND, "load", server.url, *map(str, options)],
        cwd=folder,
        env=environment(),
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: os.sched_setaffinity(0, CORES[:1]),
    )


def stored(folder, run):
    query = (
        "SELECT trace_id, epoch(started_at) AS due, duration_ms FROM requests WHERE load_run = ?"
    )
    return connect(Path(folder, "tailgate.duckdb")).sql(query, [run["name"]])


def ranked(values):
    return np.percentile(values, RANKS, method="inverted_cdf")


async def closed_loop(server, seconds):
    """As many callers as give the same rate while the server is well."""
    durations, until = [], time.monotonic() + seconds

    async def caller(session):
        while (began := time.monotonic()) < until:
            async with session.get(server.url) as response:
                await response.read()
            durations.append((time.monotonic() - began) * 1000)

    async def freezer():
        await asyncio.sleep(seconds / 2)
        await asyncio.to_thread(server.freeze, FREEZE_S)

    async with aiohttp.ClientSession() as session:
        callers = (caller(session) for _ in range(FREEZE_RATE * SERVICE_MS // 1000))
        await asyncio.gather(freezer(), *callers)
    return durations


def freeze(seconds):
    with tempfile.TemporaryDirectory() as folder, bare_server(SERVICE_MS) as server:
        load = start_load(folder, server, FREEZE_RATE, seconds)
        eventually(server.log)
        time.sleep(seconds / 2)
        began, ended = server.freeze(FREEZE_S)
        run = json.loads(load.communicate()[0])
        requests, log = stored(folder, run), server.log()
        closed = ranked(asyncio.run(closed_loop(server, seconds)))
    due = requests["due"].to_numpy()
    truth = ranked((np.array([log[trace][1] for trace in requests["trace_id"]]) - due) * 1000)
    # Were the server to catch up in no time, only those who came in the freeze would wait.
    least = ranked(np.where((due > began) & (due < ended), ended - due, 0) * 1000 + SERVICE_MS)
    print(f"\nA freeze of {FREEZE_S} s in {seconds} s, at {FREEZE_RATE} requests a second")
    print(f"{'':22}" + "".join(f"{f'p{rank}':>20}" for rank in RANKS))
    rows = {"By the server's log": truth, "The least possible": least, "A closed loop": closed}
    if run["distortion"]:
        print(f"tailgate load refused the run: {run['distortion']}")
    else:
        rows["tailgate load"] = np.array([run["p50_ms"], run["observed_ms"], run["p99_ms"]])
    for name, values in rows.items():
        cells = (f"{ms:,.0f} ms ({ms / true:.3f}×)" for ms, true in zip(values, truth, strict=True))
        print(f"{name:22}" + "".join(f"{cell:>20}" for cell in cells))
    return not run["distortion"] and abs(rows["tailgate load"][1:] / truth[1:] - 1).max() < 0.05


def pace(seconds):
    with tempfile.TemporaryDirectory() as folder, bare_server(SERVICE_MS) as server:
        run = json.loads(start_load(folder, server, FAST_RATE, seconds).communicate()[0])
        requests, came = stored(folder, run), server.log()
    pairs = requests.select("trace_id", "due").rows()
    late = [(came[trace][0] - due) * 1000 for trace, due in pairs if trace in came]
    print(f"\n{FAST_RATE:,} requests a second for {seconds} s, Poisson, on one core")
    print(f"Requests due {len(pairs):,}, received {len(late):,}")
    print(f"The generator's own lag at p99: {run['lag_p99_ms']:.2f} ms (target {MOST_LAG_MS} ms)")
    seen = ", ".join(f"p{rank} {ms:.2f} ms" for rank, ms in zip(RANKS, ranked(late), strict=True))
    print(f"From due to read by the server: {seen}")
    return run["lag_p99_ms"] < MOST_LAG_MS and len(late) == FAST_RATE * seconds


if __name__ == "__main__":
    length = 8 if "--quick" in sys.argv else 30
    met = [freeze(length), pace(length)]
    print("\nBoth targets were met." if all(met) else "\nA target was missed.")
    sys.exit(not all(met))
