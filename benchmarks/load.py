"""Checks the load generator on loopback: the tail it reports, its schedule and its clock.

    python -m benchmarks.load [--quick] [--clock]

The server is simulated: it answers after a fixed time. Linux only, because it pins processes.
"""

import asyncio
import json
import os
import signal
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
STALL_S = 0.2
MOST_CLOCK_ERROR = 0.1  # of the user clock's
WITH_USER_CLOCK = [
    *(sys.executable, "-c"),
    "from tailgate_load.targets import timestamps; timestamps.SUPPORTED = False; "
    "import tailgate_cli.__main__",
]
CORES = sorted(os.sched_getaffinity(0))


def start_load(folder, server, rate, seconds, *more, path="", command=COMMAND):
    """The generator has the first core, and the server the last."""
    os.sched_setaffinity(server.process.pid, CORES[-1:])
    options = ["--rate", rate, "--duration", seconds, "--warm-up", 1, "--format", "json"]
    return subprocess.Popen(
        [*command, "load", server.url + path, *map(str, options), *more],
        cwd=folder,
        env=environment(**{"SSL_CERT_FILE": server.certificate} if server.certificate else {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: os.sched_setaffinity(0, CORES[:1]),
    )


def stored(folder, run):
    columns = "trace_id, epoch(started_at) AS due, duration_ms, ttft_ms"
    query = f"SELECT {columns} FROM requests WHERE load_run = ?"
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


def stalled_errors(seconds, tls, path, command):
    """Mean errors of the end and the first token, with the generator stopped 2/3 of the time."""
    with tempfile.TemporaryDirectory() as folder, bare_server(50, tls and folder) as server:
        load = start_load(folder, server, 50, seconds, "--max-lag=9s", path=path, command=command)
        eventually(server.log)
        for _ in range(round((seconds + 1) / STALL_S / 1.5)):
            load.send_signal(signal.SIGSTOP)
            time.sleep(STALL_S)
            load.send_signal(signal.SIGCONT)
            time.sleep(STALL_S / 2)
        run = json.loads(load.communicate()[0])
        requests, log = stored(folder, run), server.log()
    assert run["clock"] == ("kernel" if command is COMMAND else "user"), run["clock"]
    written = np.array([(log[trace][-1], log[trace][1]) for trace in requests["trace_id"]])
    due, *measured = requests.drop("trace_id").to_numpy().T
    return np.abs(measured - (written.T - due) * 1000).mean(axis=1)


def clock(seconds):
    print(f"\nThe mean error in ms, with the generator stalled for {STALL_S} s at a time")
    print("| Answer | Time | User clock | Kernel's | Ratio |\n| --- | --- | ---: | ---: | ---: |")
    ratios = []
    for name, tls, path in (
        ("Whole", False, ""),
        ("Whole, over TLS", True, ""),
        ("Tokens 300 ms apart, over TLS", True, "/v1/completions?300"),
        ("Tokens 20 ms apart", False, "/v1/completions?20"),
    ):
        errors = (stalled_errors(seconds, tls, path, each) for each in (WITH_USER_CLOCK, COMMAND))
        for moment, user, kernel in zip(("End", "First token"), *errors, strict=True):
            if moment == "End" or path:
                ratios.append(kernel / user)
                ratio = f"{ratios[-1]:.3f}" + (" MISSED" if ratios[-1] > MOST_CLOCK_ERROR else "")
                print(f"| {name} | {moment} | {user:.1f} | {kernel:.2f} | {ratio} |")
    return max(ratios) <= MOST_CLOCK_ERROR


if __name__ == "__main__":
    length = 8 if "--quick" in sys.argv else 30
    met = [] if "--clock" in sys.argv else [freeze(length), pace(length)]
    met.append(clock(length // 2))
    print("\nThe targets were met." if all(met) else "\nA target was missed.")
    sys.exit(not all(met))
