"""Measures a real llama.cpp server at two rates, and predicts each run from the other.

    python -m benchmarks.whatif_llama LLAMA_SERVER MODEL.gguf [--rates 1.5 2.5] [--keep FOLDER]

Choose rates at which the batch is sometimes full, and the server keeps up.
The server gets one thread. Linux only, because it reports how long that thread waited for a core:
runs that differ in this had servers of different speeds. It exits 1 if a prediction is 10% off.
"""

import argparse
import json
import random
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import numpy as np

from tailgate_analysis import TailgateError, connect
from tailgate_analysis.whatif import Study, from_options
from tests.support.processes import COMMAND, environment, eventually

TARGET = 0.1
SLOTS = 4
TOPICS = ("rivers", "bread", "trains", "owls", "glass", "chess", "rain", "maps", "tea", "salt")
CASES = (("low", "high"), ("high", "low"), ("high", "short"))


@contextmanager
def llama(program, model):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} -np {SLOTS} -c 1024 -t 1 -tb 1 --cache-ram 0"
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}

    def is_ready():
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success

    with subprocess.Popen([program, "-m", model, *options.split()], **quiet) as process:
        try:
            eventually(is_ready, 60)
            yield process.pid, f"http://127.0.0.1:{port}/v1/completions"
        finally:
            process.kill()


def bodies(count, share):
    rng, fixed = random.Random(1), {"model": "m", "stream": True, "ignore_eos": True}
    for _ in range(count):
        prompt = "Write about " + " and ".join(rng.sample(TOPICS, 2))
        tokens = round(2 * rng.randint(5, 15) * share)
        yield json.dumps(fixed | {"prompt": prompt, "max_tokens": tokens, "cache_prompt": False})


def scheduled(pid):
    """The nanoseconds for which the server's thread has run, and waited to."""
    return np.array(Path(f"/proc/{pid}/schedstat").read_text().split()[:2], float)


def record(folder, options):
    """Every run has the same bodies, and the same arrivals but for their speed."""
    low, high = options.rates
    runs, noise = {"low": (low, 1), "high": (high, 1), "short": (high, 0.5)}, {}
    runs["again"] = runs["high"]
    with llama(options.server, options.model) as (pid, url):
        for name, (rate, share) in runs.items():
            (folder / "bodies.jsonl").write_text("\n".join(bodies(options.requests, share)))
            load = f"load {url} --action chat --name {name} --rate {rate} --bodies bodies.jsonl"
            load += f" --requests {options.requests} --seed {options.seed} --warm-up 0 --max-lag 1s"
            before = scheduled(pid)
            subprocess.run(
                [*COMMAND, *load.split()], cwd=folder, env=environment(), capture_output=True
            ).check_returncode()
            ran, waited = scheduled(pid) - before
            noise[name] = waited / (ran + waited)
    (folder / "runs.json").write_text(json.dumps({n: [*runs[n], noise[n]] for n in runs}))


def compare(folder):
    store, runs = (
        connect(folder / "tailgate.duckdb"),
        json.loads((folder / "runs.json").read_text()),
    )
    studies = {name: Study(store.traffic(load_run=name), "chat") for name in runs}
    for name, (rate, _, noise) in runs.items():
        print(f"{name}: {rate:g} a second; the server waited for a core {noise:.1%} of its time")
    for rank in (50, 95):
        first, again = (studies[name].predict([], percentile=rank) for name in ("high", "again"))
        change = again.line.observed_ms / first.line.observed_ms - 1
        print(f"Repeating the run at the higher rate moved p{rank} by {change:+.1%}")
    print("| Levers | Percentile | Before | Predicted | Measured | Error |")
    print("| --- | --- | ---: | ---: | ---: | ---: |")
    errors = []
    for before, after in CASES:
        load, share = np.divide(runs[after][:2], runs[before][:2]).round(3).tolist()
        levers = from_options(load=load) if share == 1 else from_options(shorten_output=share)
        for rank in (50, 95):
            measured = studies[after].predict([], percentile=rank).line.observed_ms
            try:
                line = studies[before].predict(levers, percentile=rank).line
            except TailgateError as error:
                print(f"| `{levers[0].option}` | p{rank} | | {error} | {measured:.0f} | |")
                errors.append(np.inf)
                continue
            predicted = line.after.observed or np.inf
            errors.append(predicted / measured - 1)
            print(
                f"| `{levers[0].option}` | p{rank} | {line.observed_ms:.0f} | {predicted:.0f} "
                f"| {measured:.0f} | {errors[-1]:+.1%} |"
            )
    return np.abs(errors).max() <= TARGET


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("server")
    parser.add_argument("model")
    parser.add_argument("--rates", type=float, nargs=2, default=(1.5, 2.5))
    parser.add_argument("--requests", type=int, default=150)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="keep the store here, or reuse one that is")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        if not (folder / "runs.json").exists():
            record(folder, options)
        sys.exit(0 if compare(folder) else 1)


if __name__ == "__main__":
    main()
