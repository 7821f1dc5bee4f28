"""How often the gate is right, on simulated runs and sampled traffic that go through a real store.

python -m benchmarks.gate_worlds [--trials 100] [--first-seed 1000] [WORD ...]
"""

import argparse
import time
from functools import partial

import numpy as np
import polars as pl

from benchmarks.simulation import World, durations, simulate
from tailgate_analysis.gate import Outcome, check_change, choose_sides
from tailgate_analysis.selection import Selection, Source, Traffic
from tailgate_analysis.verdicts import statuses_of
from tailgate_budgets import parse
from tailgate_cli.gate.baselines import temporary_store
from tailgate_collector.span_table import SCHEMA

SERVED = 6000
_NO_ID = str.maketrans("0123456789", "ghijklmnop")  # numbers in names would be merged as ids
POLICY = 'tail_sampling = { over = "1.2s", rest = "10%" }\n'
QUIET = World(0.3)
PASS, NO_PASS = {Outcome.PASS}, {Outcome.FAIL, Outcome.UNCLEAR}
FAIL, NO_FAIL = {Outcome.FAIL}, {Outcome.PASS, Outcome.UNCLEAR}


def prompts(count, factor, rng, repeats=1, stalls=0.0):
    """Two runs. Costs vary widely between prompts, and by 5% between runs of one."""
    costs = np.tile(rng.lognormal(6.5, 0.7, count), repeats)
    cases = np.tile(np.arange(count), repeats)

    def run(pace):
        stalled = 1 + 2 * (rng.random(len(costs)) < stalls)
        return costs * pace * stalled * rng.lognormal(0, 0.05, len(costs)), cases

    return run(1), run(np.resize(factor, count)[cases])


def service(world, count, factor, rng, bodies=None):
    """Two runs of a queueing service. `bodies` are labels that say nothing about the cost."""
    cases = None if bodies is None else np.arange(count) % bodies
    return [(durations(simulate(world, count, rng)) * pace, cases) for pace in (1, factor)]


def tail_sampled(rng):
    served = durations(simulate(World(), SERVED, rng))
    return served[(served > 1200) | (rng.random(SERVED) < 0.1)]


def cache_hits(rng):
    """Most requests hit, and the misses form a narrow second mode."""
    misses = rng.lognormal(np.log(rng.uniform(300, 900)), rng.uniform(0.03, 0.3), SERVED)
    return np.where(rng.random(SERVED) < 0.7, rng.lognormal(4.5, 0.8, SERVED), misses)


def timeouts(rng):
    """Most slow requests fall back at a deadline, and are answered soon after it."""
    served = durations(simulate(World(0.7), SERVED, rng))
    fallback = 1200 + rng.exponential(rng.uniform(1, 30), SERVED)
    return np.where((served > 1200) & (rng.random(SERVED) < 0.7), fallback, served)


def span_table(action, ms, release="v1", cases=None):
    count = len(ms)
    ids = np.random.default_rng().integers(1, 2**63, (3, count), dtype=np.uint64)
    start = time.time_ns() - (3 - int(release[1])) * 3600 * 10**9 + np.arange(count) * 10**8
    labels = ["{}"] * count if cases is None else [f'{{"test.case.name":"{c}"}}' for c in cases]
    table = pl.DataFrame(
        dict(zip(("trace_hi", "trace_lo", "span_id"), ids, strict=True))
        | {"start_ns": start, "end_ns": start + (ms * 1e6).astype(np.int64), "attributes": labels}
    )
    resource = f'{{"service.version":"{release}","tailgate.simulated":true}}'
    shared = {"parent_id": 0, "follows": False, "kind": 1, "status": 0}
    shared |= {"name": action, "resource": resource}
    filled = table.with_columns(**{name: pl.lit(value) for name, value in shared.items()})
    return pl.concat([SCHEMA.to_frame(), filled], how="diagonal_relaxed").cast(SCHEMA)


def trials(seeds, tables_of, is_right, toml=""):
    """Each trial is an action of its own in one store, and is judged alone."""
    budgets = parse(toml, "budgets.toml")
    actions = {f"trial-{seed}".translate(_NO_ID): np.random.default_rng(seed) for seed in seeds}
    tables = [table for action, rng in actions.items() for table in tables_of(action, rng)]
    with temporary_store([pl.concat(tables)], budgets.rules) as client:
        source = Source(client, lambda: budgets)
        return sum(is_right(source, Selection(action=name, since="all")) for name in actions)


def gate(right, runs, seeds):
    def tables_of(action, rng):
        both = zip(("v1", "v2"), runs(rng), strict=True)
        return [span_table(action, ms, release, cases) for release, (ms, cases) in both]

    def is_right(source, selection):
        return check_change(choose_sides(source, selection, "v1", "v2")).outcome in right

    return trials(seeds, tables_of, is_right)


def sampling(kept, seeds, policy="", *, warns=False, ceiling="1.3s", verdicts=()):
    def is_right(source, selection):
        traffic = Traffic(source, selection)
        if bool(traffic.sampling_faults) != warns:
            return False
        return not verdicts or statuses_of(traffic)[0].verdict in verdicts

    toml = f'{policy}[actions."trial-*"]\np95 = "{ceiling}"'
    return trials(seeds, lambda action, rng: [span_table(action, kept(rng))], is_right, toml)


def steady(rng):
    return durations(simulate(World(), SERVED, rng))


_FEW_SLOWER = [3] * 3 + [1] * 27
WORLDS = {
    f"paired, {count} prompts, {change}": partial(gate, right, partial(prompts, count, factor))
    for count in (30, 100)
    for change, factor, right in (
        ("the same: passes", 1, PASS),
        ("+10%: fails", 1.1, FAIL),
        ("+25%: fails", 1.25, FAIL),
    )
} | {
    name: partial(gate, right, runs)
    for name, right, runs in (
        ("paired, 30 prompts, a machine 3% slower: passes", PASS, partial(prompts, 30, 1.03)),
        ("paired, 3% of runs stall: does not fail", NO_FAIL, partial(prompts, 30, 1, stalls=0.03)),
        ("paired, 3 of 30 tripled: does not pass", NO_PASS, partial(prompts, 30, _FEW_SLOWER)),
        ("paired, the same run thrice: fails", FAIL, partial(prompts, 30, _FEW_SLOWER, repeats=3)),
        (
            "paired, 600 requests at utilisation 0.8: does not fail",
            NO_FAIL,
            partial(service, World(0.8), 600, 1, bodies=30),
        ),
        ("unpaired, 300 a side, the same: does not fail", NO_FAIL, partial(service, QUIET, 300, 1)),
        ("unpaired, 1,000 a side, the same: passes", PASS, partial(service, QUIET, 1000, 1)),
        ("unpaired, 100 a side, +10%: does not pass", NO_PASS, partial(service, QUIET, 100, 1.1)),
        ("unpaired, 100 a side, +25%: fails", FAIL, partial(service, QUIET, 100, 1.25)),
        ("unpaired, 1,000 a side, +10%: fails", FAIL, partial(service, QUIET, 1000, 1.1)),
    )
}
WORLDS |= {
    "tail-sampled, no policy: warns": partial(sampling, tail_sampled, warns=True),
    "tail-sampled, with its policy: ok at 1.3 s": partial(
        sampling, tail_sampled, policy=POLICY, verdicts=["ok"]
    ),
    "tail-sampled, with its policy: breach at 950 ms": partial(
        sampling, tail_sampled, policy=POLICY, ceiling="950ms", verdicts=["breach"]
    ),
    "not sampled, but with a policy: warns": partial(sampling, steady, policy=POLICY, warns=True),
    "not sampled, cache hits: no warning": partial(sampling, cache_hits),
    "not sampled, a pile-up at a timeout: no warning": partial(sampling, timeouts),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="only the worlds whose name has one of these")
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=1000)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.trials)
    print("| World | Right |\n| --- | ---: |")
    for name, right in WORLDS.items():
        if any(word in name for word in options.words or [""]):
            print(f"| {name} | {right(seeds)} of {len(seeds)} |", flush=True)


if __name__ == "__main__":
    main()
