"""How often Tailgate's statistics are right, on simulated traffic whose truth is known.

python -m benchmarks.calibration [--trials 200] [SECTION ...]
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context

import numpy as np
from scipy import stats

from benchmarks.simulation import STEPS, World, as_sample, durations, joined, simulate
from tailgate_analysis.change.comparing import compare_samples
from tailgate_analysis.change.difference import Question, difference
from tailgate_analysis.change.search.onsets import find_onsets
from tailgate_analysis.explain.breakdowns import breakdown_of
from tailgate_analysis.verdicts import judge
from tailgate_budgets import Budget

REQUESTS = 3000
P95 = Question("chat", "duration", 95.0, None, 0.05)
HEALTHY = World()

STEADY = {
    "utilisation 0.3": World(0.3),
    "utilisation 0.6": World(0.6),
    "utilisation 0.8": World(0.8),
    "slow spells": World(0.3, spells=0.1),
    "a wandering provider": World(0.3, wander=0.15),
}
CACHED = World(hit_rate=0.95, ann=4)
# name: the baseline, what changes for a rise of about 10% and of about 20%, and the right answer
FAULTS = {
    "slower search": (HEALTHY, "ann", (2.9, 4.5), ("ann_search", "slower")),
    "slower per token": (HEALTHY, "per_token", (1.101, 1.193), ("decode", "slower")),
    "longer answers": (HEALTHY, "output_tokens", (1.101, 1.193), ("decode", "more_tokens")),
    "longer prompts": (HEALTHY, "input_tokens", (1.61, 2.12), ("prefill", "more_tokens")),
    "cache misses": (CACHED, "hit_rate", (0.7, 0.2), ("ann_search", "more_calls")),
    "auth stalls": (HEALTHY, "auth_stalls", (0.043, 0.095), ("auth", "slower")),
    "slower post-processing": (HEALTHY, "post_extra_ms", (111, 222), ("post_processing", "slower")),
    "more load": (HEALTHY, "utilisation", (0.592, 0.664), ("queue", "more_load")),
}


@cache
def true_p95(world):
    return float(np.quantile(durations(simulate(world, 2_000_000, 10**6)), 0.95))


def coverage(world, truth, seed):
    sample = as_sample(simulate(world, REQUESTS, seed))
    status = judge(Budget("chat", None, "duration", 95.0, truth, "ms", "file"), sample)
    low, high = stats.quantile_test(sample.duration, p=0.95).confidence_interval()
    width = (status.high - status.low) / truth
    return status.low <= truth <= status.high, width, low <= truth <= high


def false_regression(world, seed):
    before, after = (as_sample(simulate(world, REQUESTS, [seed, side])) for side in (1, 2))
    told_apart = stats.mannwhitneyu(before.duration, after.duration).pvalue < 0.05
    return difference(P95, before, after).verdict == "regression", told_apart


def false_finding(world, count, shares, seed):
    """A series with two harmless releases, searched when each of these `shares` of it is in."""
    day = as_sample(simulate(world, count, [seed, 3]), (count // 3, count * 2 // 3))
    hourly = [np.quantile(hour, 0.95) for hour in np.array_split(day.duration, 24)]
    hour_on_hour = (np.divide(hourly[1:], hourly[:-1]) > 1.05).any()
    return any(find_onsets(day[: round(count * share)], [P95]) for share in shares), hour_on_hour


def planted(baseline, candidate, answer, seed):
    runs = simulate(baseline, REQUESTS, [seed, 4]), simulate(candidate, REQUESTS, [seed, 5])
    before, after = map(as_sample, runs)
    result = compare_samples(P95, before, after)
    root = result.root_cause and (result.root_cause.step, result.root_cause.cause)
    old, new = (
        dict(breakdown_of(s, [95]).select("step", "critical_ms").rows()) for s in (before, after)
    )
    subtracted = max(STEPS, key=lambda step: new.get(step, 0) - old.get(step, 0))
    return (
        result.verdict == "regression",
        bool(root) and root[0] == answer[0],
        root == answer,
        subtracted == answer[0],
    )


def onset(baseline, candidate, seed):
    """The change comes between releases, anywhere in the middle three fifths of the series."""
    at = int(np.random.default_rng(seed).integers(1200, 4800))
    runs = simulate(baseline, at, [seed, 6]), simulate(candidate, 2 * REQUESTS - at, [seed, 7])
    series = as_sample(joined(*runs))
    found = [f.started_at.timestamp() * 1e6 for f in find_onsets(series, [P95])]
    leeway = 0.05 * np.ptp(series.started_us)
    return [len(found) == 1 and abs(found[0] - series.started_us[at]) <= leeway]


def steady_rows(run):
    yield "Steady traffic | Covers p95 | Width | Textbook covers | False regression | Mann-Whitney"
    for name, world in STEADY.items():
        covered = run(coverage, world, true_p95(world))
        ours, _, textbook = covered.mean(axis=0)
        yield _row(
            name,
            ours,
            np.median(covered[:, 1]),
            textbook,
            *run(false_regression, world).mean(axis=0),
        )


def day_rows(run):
    yield "Steady day | Any false finding | Any hour's p95 5% above the last"
    for name, world in STEADY.items():
        yield _row(name, *run(false_finding, world, 12_000, (0.35, 0.5, 0.7, 1)).mean(axis=0))
    whole_day = run(false_finding, HEALTHY, 253_000, [1])
    yield _row("utilisation 0.45, 253,000 requests", *whole_day.mean(axis=0))


def fault_rows(run):
    yield "Planted | Rise | Found | Root cause | Cause | Subtraction | Larger rise | Its onset"
    for name, (baseline, setting, sizes, answer) in FAULTS.items():
        small, large = (baseline.but(**{setting: size}) for size in sizes)
        rises = [true_p95(world) / true_p95(baseline) - 1 for world in (small, large)]
        named = run(planted, baseline, small, answer).mean(axis=0)
        yield _row(name, rises[0], *named, rises[1], run(onset, baseline, large).mean())


def _row(name, *shares):
    return " | ".join([name, *(f"{share:.1%}" for share in shares)])


def main():
    sections = {"steady": steady_rows, "faults": fault_rows, "days": day_rows}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=list(sections), help=", ".join(sections))
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--processes", type=int)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.trials)
    with ProcessPoolExecutor(options.processes, get_context("spawn")) as pool:

        def run(experiment, *arguments):
            return np.array(
                list(pool.map(partial(experiment, *arguments), seeds, chunksize=10)), float
            )

        for section in options.sections:
            rows = sections[section](run)
            header = next(rows)
            print(f"\n| {header} |\n| ---{' | ---:' * header.count('|')} |")
            for row in rows:
                print(f"| {row} |", flush=True)


if __name__ == "__main__":
    main()
