"""How often the search names the right cause, on simulated traffic of awkward shapes.

python -m benchmarks.worlds [--trials 100] [WORLD ...]
"""

import argparse
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import tailgate_analysis
from benchmarks.calibration import P95
from benchmarks.simulation import (
    DAY_MS,
    MIDNIGHT_US,
    World,
    as_sample,
    batched,
    days_of,
    joined,
    simulate,
)
from benchmarks.stores import labelled_table
from tailgate_analysis.change import regressions
from tailgate_analysis.change.search.onsets import find_onsets
from tailgate_collector.pipeline.writer import Writer
from tailgate_sql.store import Store

REQUESTS = 6000
A_DAY = 15_000
LATER = np.arange(REQUESTS) >= REQUESTS // 2
HALVES = np.where(LATER, "v2", "v1")


def found_in(run, **labels):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "world.duckdb")
        with closing(Store.open(path)) as store:
            Writer(store).write(labelled_table(run, MIDNIGHT_US * 1000, **labels))
        return regressions(tailgate_analysis.connect(path).traffic(since="all"))


def the_one(findings):
    """Its release, step, cause and segment."""
    if len(findings) != 1 or findings[0].recovered_at or not (root := findings[0].root_cause):
        return None
    return findings[0].release, root.step, root.cause, root.segment


def _with_releases(run, seed):
    """A harmless release on each day, at any hour."""
    days = np.arange(round(run["arrival_ms"][-1] / DAY_MS))
    moments = (days + np.random.default_rng(seed).random(len(days))) * DAY_MS
    return as_sample(run, np.searchsorted(run["arrival_ms"], moments))


def daily(seed):
    """Seven like days: no finding"""
    return not find_onsets(as_sample(days_of([1] * 7, A_DAY, seed)), [P95])


def weekly(seed):
    """Nine days with a quiet weekend, and a harmless release a day: no finding"""
    busyness = [1, 1, 1, 1, 1, 0.5, 0.5, 1, 1]
    return not find_onsets(_with_releases(days_of(busyness, A_DAY, seed), seed), [P95])


def daily_step(seed):
    """A step is 150 ms slower from some hour of day six: its onset and size, and no recovery"""
    run = days_of([1] * 7, A_DAY, seed)
    onset_ms = (5 + np.random.default_rng(seed).random()) * DAY_MS
    run["post_processing"] += 150 * (run["arrival_ms"] >= onset_ms)
    found = find_onsets(as_sample(run), [P95])
    return (
        the_one(found) == (None, "post_processing", "slower", None)
        and abs(found[0].started_at.timestamp() * 1e3 - MIDNIGHT_US / 1e3 - onset_ms) < 1_800_000
        and abs(found[0].change_ms / 150 - 1) < 0.2
    )


def busier_day(seed):
    """The seventh day has 20% more load: the load"""
    found = find_onsets(as_sample(days_of([1] * 6 + [1.2], A_DAY, seed)), [P95])
    return {each.root_cause and each.root_cause.cause for each in found} == {"more_load"}


def mix(seed):
    """A tier with long prompts triples its share at a release: the tier, and not the release"""
    run = simulate(World(0.1), REQUESTS, seed)
    is_large = np.random.default_rng([seed, 1]).random(REQUESTS) < np.where(LATER, 0.3, 0.1)
    for name in ("prefill", "input_tokens"):
        run[name] *= np.where(is_large, 6, 1)
    found = found_in(run, release=HALVES, tier=np.where(is_large, "enterprise", "free"))
    return the_one(found) == (None, "prefill", "traffic_mix", "tier=enterprise")


def canary(seed):
    """A release on 5% of requests is 300 ms slower: that release, sized within 20%"""
    run = simulate(World(), REQUESTS, seed)
    is_new = LATER & (np.random.default_rng([seed, 1]).random(REQUESTS) < 0.05)
    run["post_processing"] += 300 * is_new
    found = found_in(run, release=np.where(is_new, "v2", "v1"))
    is_named = the_one(found) == ("v2", "post_processing", "slower", None)
    return is_named and abs(found[0].change_ms / 300 - 1) < 0.2


def harmless_canary(seed):
    """The same canary without the fault: no finding"""
    is_new = LATER & (np.random.default_rng([seed, 1]).random(REQUESTS) < 0.05)
    return not found_in(simulate(World(), REQUESTS, seed), release=np.where(is_new, "v2", "v1"))


def one_pod(seed):
    """One pod of six becomes 500 ms slower: that pod"""
    run, pod = (
        simulate(World(), REQUESTS, seed),
        np.random.default_rng([seed, 1]).integers(6, size=REQUESTS),
    )
    run["post_processing"] += 500 * (LATER & (pod == 3))
    found = found_in(run, release=["v1"] * REQUESTS, pod=[f"web-{n}" for n in pod])
    return the_one(found) == (None, "post_processing", "slower", "k8s.pod.name=web-3")


def batching(seed):
    """Load on a batching engine rises by half at a harmless release: the load, not the release"""
    halves = (simulate(World(load), REQUESTS // 2, [seed, n]) for n, load in enumerate((0.4, 0.6)))
    found = found_in(batched(joined(*halves)), release=HALVES)
    return the_one(found) == (None, "decode", "more_load", None)


def slower_engine(seed):
    """A release slows a batching engine by 15%, which fills its batch: that release"""
    run = batched(simulate(World(0.4), REQUESTS, seed), np.where(LATER, 1.15, 1))
    return the_one(found_in(run, release=HALVES)) == ("v2", "decode", "slower", None)


def two_faults(seed):
    """A release slows two steps on six pods: both in the headline, and no pod"""
    run, pod = (
        simulate(World(), REQUESTS, seed),
        np.random.default_rng([seed, 1]).integers(6, size=REQUESTS),
    )
    run["auth"] += 200 * LATER
    run["post_processing"] += 120 * LATER
    found = found_in(run, release=HALVES, pod=[f"web-{n}" for n in pod])
    return (
        the_one(found) == ("v2", "auth", "slower", None) and "post_processing" in found[0].summary
    )


WORLDS = {
    world.__name__: world
    for world in (
        daily,
        weekly,
        daily_step,
        busier_day,
        mix,
        canary,
        harmless_canary,
        one_pod,
        batching,
        slower_engine,
        two_faults,
    )
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("worlds", nargs="*", default=list(WORLDS), help=", ".join(WORLDS))
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--processes", type=int)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.trials)
    print("| World | What happens | The right answer | Right |\n| --- | --- | --- | ---: |")
    with ProcessPoolExecutor(options.processes, get_context("spawn")) as pool:
        for name in options.worlds:
            right = sum(map(bool, pool.map(WORLDS[name], seeds)))
            story = WORLDS[name].__doc__.replace(": ", " | ")
            print(f"| `{name}` | {story} | {right} of {len(seeds)} |", flush=True)


if __name__ == "__main__":
    main()
