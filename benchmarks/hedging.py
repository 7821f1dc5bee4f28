"""Predicts a hedge from a running service's traces, turns it on, and measures.

python -m benchmarks.hedging [--quick] [--keep FOLDER] [CASE ...]

The service calls a simulated provider over loopback, under Poisson arrivals, and exports to a real
collector. The cases run side by side, a process each. The hedged run has its own arrivals, lengths
and luck. Exits with 1 if an error at p95 is over the target.
"""

import argparse
import asyncio
import gc
import json
import random
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import openai

import tailgate
from benchmarks.hedging_provider import SPELL_EVERY_S
from tests.support.processes import eventually, serving

TARGET = 0.10
RATE = 22  # requests a second, in each case


@dataclass(frozen=True)
class Case:
    model: str  # names the provider's troubles
    client: str = "async"  # or "threads" or "openai"
    long_answers: bool = False
    step: str = "llm"


CASES = {
    "stalls": Case("stalls", step="search"),
    "stalls-threads": Case("stalls", "threads", step="search"),
    "stalls-stream": Case("stalls", "openai"),
    "long-answers": Case("steady", long_answers=True),
    "long-answers-stalls": Case("stalls", long_answers=True),
    "spells": Case("spells"),
    "spells-stalls": Case("spells+stalls"),
}


class Service:
    def __init__(self, name, case, port, hedge):
        self.name, self.case, self.port = name, case, port
        self.threads = ThreadPoolExecutor(50)
        self.openai = tailgate.wrap(
            openai.AsyncOpenAI(api_key="none", base_url=f"http://127.0.0.1:{port}/v1")
        )
        call = {"async": self.ask, "threads": self.ask_blocking, "openai": self.stream}[case.client]
        step = None if case.step == "llm" else case.step
        if hedge:
            self.call = tailgate.hedge(step, **hedge)(call)
        else:
            self.call = tailgate.step(step)(call) if step else call

    def request(self, tokens):
        body = json.dumps({"model": self.case.model, "max_tokens": tokens})
        return f"POST / HTTP/1.1\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode()

    async def fetch(self, tokens):
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        try:
            writer.write(self.request(tokens))
            return json.loads((await reader.read()).partition(b"\r\n\r\n")[2])
        finally:
            writer.close()

    async def ask(self, tokens):
        if self.case.step != "llm":
            return await self.fetch(tokens)
        with tailgate.llm(self.case.model) as call:
            return call.response(await self.fetch(tokens))

    def ask_blocking(self, tokens):
        with socket.create_connection(("127.0.0.1", self.port)) as connection:
            connection.sendall(self.request(tokens))
            return connection.makefile("rb").read()

    async def stream(self, tokens):
        return await self.openai.chat.completions.create(
            model=self.case.model, messages=[], max_tokens=tokens, stream=True
        )

    async def generate(self, tokens):
        if self.case.client == "threads":
            loop = asyncio.get_running_loop()
            await loop.run_in_executor(self.threads, tailgate.carry(self.call), tokens)
        elif self.case.client == "openai":
            async for _ in await self.call(tokens):
                pass
        else:
            await self.call(tokens)

    async def handle(self, tokens):
        with tailgate.action(self.name):
            await wait("auth", 30)
            await asyncio.gather(self.generate(tokens), wait("moderation", 270))
            await wait("post_processing", 60)

    async def run(self, seconds, seed):
        chance, began, due, requests = random.Random(seed), time.monotonic(), 0, []
        while (due := due + chance.expovariate(RATE)) < seconds:
            await asyncio.sleep(began + due - time.monotonic())
            tokens = round(chance.lognormvariate(4.6, 0.6)) if self.case.long_answers else 40
            requests.append(asyncio.create_task(self.handle(tokens)))
        await asyncio.gather(*requests)
        await self.openai.close()
        self.threads.shutdown()
        return len(requests)


async def wait(step, ms):
    with tailgate.step(step):
        await asyncio.sleep(ms / 1000)


def serve(endpoint, port, seconds, release, name, hedge):
    """How many requests were made, and the p99 of the event loop's lag in milliseconds."""

    async def watched():
        service, lags = Service(name, CASES[name], port, hedge), []
        work = asyncio.create_task(service.run(seconds, f"{name} {release}"))
        while not work.done():
            due = time.monotonic() + 0.05
            await asyncio.sleep(0.05)
            lags.append(time.monotonic() - due)
        return work.result(), sorted(lags)[len(lags) * 99 // 100] * 1000

    gc.freeze()
    tailgate.init(endpoint=endpoint, service="benchmark", release=release)
    outcome = asyncio.run(watched())
    assert tailgate.flush(60)
    return outcome


def trial(server, port, cases, seconds, pool):
    lags = {}

    def run(release, hedges):
        serving_case = partial(serve, server.otlp_http_url, port, seconds, release)
        outcomes = pool.starmap(serving_case, [(name, hedges.get(name)) for name in cases], 1)
        count, lags[release] = sum(n for n, _ in outcomes), max(lag for _, lag in outcomes)
        stored = f"SELECT count(*) FROM requests WHERE release = '{release}'"
        eventually(lambda: server.sql(stored) == [(count,)], 60)
        asking = ("whatif", "--release", release, "--hedge")
        return {name: server.json(*asking, CASES[name].step, "--action", name) for name in cases}

    advice = run("plain", {})
    # Where no hedge is advised, try one that copies about a quarter of the calls.
    points = {
        name: found["recommended"]
        or min(found["curve"][:-1], key=lambda point: abs(point["extra_calls"] - 0.25))
        for name, found in advice.items()
    }
    hedges = {
        name: {"after": f"{point['delay_ms']}ms", "max_extra": point["max_extra"]}
        for name, point in points.items()
    }
    results = run("hedged", hedges)
    print(
        "| Case | Requests | Advice | Delay | p95 before | Predicted | Measured | Error "
        "| Extra calls, predicted / measured |\n" + "| --- " * 9 + "|"
    )
    worst = max(row(name, advice[name], points[name], results[name]["measured"]) for name in cases)
    print(f"\nTimes are ms. The largest error is {worst:.1%}; the target is {TARGET:.0%}.")
    print(f"The services' worst p99 lag was {lags['plain']:.0f} ms, then {lags['hedged']:.0f} ms.")
    return worst


def row(name, advice, point, real):
    error = point["predicted_ms"] / real["measured_ms"] - 1
    print(
        f"| {name} | {real['requests']:,} | {advice['reason'] or 'hedge'} "
        f"| {point['delay_ms']:g} | {advice['observed_ms']:.0f} "
        f"| {point['predicted_ms']:.0f} ({point['low_ms']:.0f} to {point['high_ms']:.0f}) "
        f"| {real['measured_ms']:.0f} | {error:+.1%} "
        f"| {point['extra_calls']:.1%} / {real['extra_calls']:.1%} |"
    )
    return abs(error)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--quick", action="store_true", help="fewer requests")
    parser.add_argument("--keep", type=Path, help="an empty folder to leave the store in")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"no case {unknown.pop()!r}; there are: {', '.join(CASES)}")
    seconds = SPELL_EVERY_S * (2 if options.quick else 5)
    command = [sys.executable, "-m", "benchmarks.hedging_provider"]
    cases = options.cases or list(CASES)
    with (
        get_context("fork").Pool(len(cases)) as pool,
        tempfile.TemporaryDirectory() as folder,
        serving(options.keep or folder, "--no-dashboard") as server,
        subprocess.Popen(command, stdout=subprocess.PIPE) as provider,
    ):
        try:
            port = int(provider.stdout.readline())
            worst = trial(server, port, cases, seconds, pool)
        finally:
            provider.terminate()
    sys.exit(int(worst > TARGET))


if __name__ == "__main__":
    main()
