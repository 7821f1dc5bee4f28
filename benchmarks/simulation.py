"""Simulated RAG chat traffic whose truth is known."""

import heapq
from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from tailgate_analysis.selection import Sample
from tailgate_analysis.selection.sample import StepEntries

SLOTS = 4
MEAN_SERVICE_MS = 615
STEPS = ("auth", "cache", "ann_search", "queue", "prefill", "decode", "post_processing")
MIDNIGHT_US = 1_789_948_800_000_000  # when every sample begins
DAY_MS = 86_400_000
_WARM_UP = 500


@dataclass(frozen=True)
class World:
    """A service whose model has four slots. The defaults are healthy."""

    utilisation: float = 0.45
    ann: float = 1.0  # factors on a step's time or on a length
    per_token: float = 1.0
    output_tokens: float = 1.0
    input_tokens: float = 1.0
    hit_rate: float = 0.3  # a hit skips the search
    auth_stalls: float = 0.0  # the share of requests whose auth takes 600 ms more
    post_extra_ms: float = 0.0
    spells: float = 0.0  # the share of time in which the provider decodes half as slowly again
    wander: float = 0.0  # the spread of a slowly wandering factor on decoding

    def but(self, **changes):
        return replace(self, **changes)


def simulate(world, count, seed, warp=lambda arrival_ms: arrival_ms):
    """Arrays of arrival times, tokens and each step's time in ms; NaN where a step did not run.

    `warp` moves the steady arrivals in time.
    """
    rng, size = np.random.default_rng(seed), count + _WARM_UP

    def around(median, spread):
        return median * rng.lognormal(0, spread, size)

    arrival = warp(rng.exponential(MEAN_SERVICE_MS / SLOTS / world.utilisation, size).cumsum())
    tokens_in = np.ceil(around(800 * world.input_tokens, 0.4))
    tokens_out = np.ceil(around(60 * world.output_tokens, 0.35))
    prefill = tokens_in * around(0.12, 0.05)
    decode = tokens_out * around(8 * world.per_token, 0.05) * _provider(world, size, rng)
    columns = {
        "arrival_ms": arrival,
        "input_tokens": tokens_in,
        "output_tokens": tokens_out,
        "auth": around(8, 0.3) + around(600, 0.1) * (rng.random(size) < world.auth_stalls),
        "cache": around(2, 0.3),
        "ann_search": np.where(
            rng.random(size) < world.hit_rate, np.nan, around(60 * world.ann, 0.35)
        ),
        "queue": _waits(arrival, prefill + decode),
        "prefill": prefill,
        "decode": decode,
        "post_processing": around(15, 0.3) + world.post_extra_ms,
    }
    return {name: values[_WARM_UP:] for name, values in columns.items()}


def days_of(busyness, recorded_a_day, seed):
    """A day for each factor on the load. Utilisation is 0.15 at 02:00 and 0.75 at 14:00."""
    clock = np.arange(0, len(busyness) * DAY_MS + 1, 60_000)
    swing = 1 - np.cos(2 * np.pi * (clock / DAY_MS - 2 / 24)) * 2 / 3
    factor = np.interp(
        clock,
        np.arange(len(busyness)).repeat(2) * DAY_MS + [DAY_MS / 6, DAY_MS] * len(busyness),
        np.repeat(busyness, 2),
    )
    steady_ms = (swing * factor).cumsum() * 60_000
    gap_ms = MEAN_SERVICE_MS / SLOTS / World().utilisation
    count = round(steady_ms[-1] / gap_ms * 0.997)
    run = simulate(World(), count, seed, lambda at_ms: np.interp(at_ms, steady_ms, clock))
    kept = np.random.default_rng(seed).random(count) < recorded_a_day * gap_ms / DAY_MS
    return {name: values[kept] for name, values in run.items()}


def batched(run, pace=1):
    """The same arrivals at a batching engine, which shares its time among all that run.

    With n running, a token takes (7 + 0.9 n) ms times `pace`, a number or one for each request.
    Requests wait beyond 12.
    """
    ready = run["arrival_ms"] + run["prefill"]
    work = pace * run["decode"] / 8  # its tokens, with their noise
    began, ended = np.zeros((2, len(ready)))
    coming, running = deque(np.argsort(ready).tolist()), []
    now = tokens = 0.0  # `tokens` is how many a request would have had that always ran
    while coming or running:
        token_ms = 7 + 0.9 * len(running)
        ends = now + (running[0][0] - tokens) * token_ms if running else np.inf
        joins = max(ready[coming[0]], now) if coming and len(running) < 12 else np.inf
        tokens += (min(ends, joins) - now) / token_ms
        now = min(ends, joins)
        if joins < ends:
            began[row := coming.popleft()] = now
            heapq.heappush(running, (tokens + work[row], row))
        else:
            ended[heapq.heappop(running)[1]] = now
    return run | {"queue": began - ready, "decode": ended - began}


def durations(run):
    return np.nansum([run[step] for step in STEPS], axis=0)


def _waits(arrival, service):
    free_at, waits = [0.0] * SLOTS, []
    for now, busy in zip(arrival.tolist(), service.tolist(), strict=True):
        waits.append(wait := max(free_at[0] - now, 0.0))
        heapq.heapreplace(free_at, now + wait + busy)
    return np.array(waits)


def _provider(world, size, rng):
    """Slow spells last about 30 requests; the wandering factor forgets in about 50."""
    factor = np.ones(size)
    if world.spells:
        means = np.tile([30 * (1 - world.spells) / world.spells, 30], size // 20 + 10)
        slow = np.searchsorted(rng.exponential(means).cumsum(), np.arange(size)) % 2
        factor *= 1 + 0.5 * slow
    if world.wander:
        memory = np.exp(-np.arange(300) / 50)
        level = np.convolve(rng.normal(size=size + 299), memory / np.linalg.norm(memory), "valid")
        factor *= np.exp(world.wander * level)
    return factor


def joined(*runs):
    """Runs one after another, each at its own pace."""
    ends = np.cumsum([0] + [run["arrival_ms"][-1] - run["arrival_ms"][0] + 200 for run in runs])
    moved = [
        run | {"arrival_ms": run["arrival_ms"] - run["arrival_ms"][0] + start}
        for run, start in zip(runs, ends, strict=False)
    ]
    return {name: np.concatenate([run[name] for run in moved]) for name in runs[0]}


def as_sample(run, release_starts=()):
    """The run as analysis would load it from a store, which 200 trials a cell could not afford."""
    count = len(run["arrival_ms"])
    times = np.column_stack([run[step] for step in STEPS])
    request, step = np.nonzero(~np.isnan(times))
    critical = (times[request, step] * 1e6).astype(np.int64)
    values = {
        "critical": critical,
        "overlap": np.zeros_like(critical),
        "calls": np.ones(len(critical), np.int32),
        "before_token": critical * (step < STEPS.index("decode")),
    }
    names = {name: index for index, name in enumerate(STEPS)}
    duration, never = durations(run), np.zeros(count, bool)
    return Sample(
        started_us=(run["arrival_ms"] * 1000).astype(np.int64) + MIDNIGHT_US,
        span_id=np.arange(count, dtype=np.uint64),
        key=np.arange(count, dtype=np.uint64),
        duration=duration,
        ttft=duration - run["decode"] - run["post_processing"],
        time_per_token=run["decode"] / run["output_tokens"],
        input_tokens=run["input_tokens"],
        output_tokens=run["output_tokens"],
        outcome=np.zeros(count, np.int8),
        first_byte=never,
        cold=never,
        estimated=never,
        weight=np.ones(count),
        release=np.searchsorted(release_starts, np.arange(count), "right").astype(np.int32),
        row=np.arange(count),
        entries=StepEntries(names, step.astype(np.int32), request.astype(np.int32), values, count),
        releases=tuple(f"v{n + 1}" for n in range(len(release_starts) + 1)),
    )
