"""How long verdicts, comparisons and the search for regressions take on a large simulated store.

    python -m benchmarks.analysis_speed [--folder KEEP_THE_STORES_HERE]

The yardstick is DuckDB's own exact p95 of each step over the same requests, with no interval.
"""

import argparse
import tempfile
import time
from contextlib import closing
from datetime import timedelta
from pathlib import Path

from benchmarks import stores
from tailgate_analysis import Connection
from tailgate_analysis.selection import Source
from tailgate_budgets import parse
from tailgate_sql.store import Store

PLAIN = (
    "SELECT step, quantile_disc(wall_ms, 0.95) FROM request_steps WHERE release = 'v2' GROUP BY 1"
)


def best_of(work, times=3):
    seconds = []
    for _ in range(times):
        began = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - began)
    return min(seconds)


def opened(path, requests_each):
    if not path.exists():
        stores.fill(path, stores.RELEASES, requests_each)
    store, budgets = Store.open(path), parse(stores.BUDGETS, "budgets.toml")
    return closing(store), Connection(Source(store.client, lambda: budgets))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path)
    with tempfile.TemporaryDirectory() as scratch:
        folder = parser.parse_args().folder or Path(scratch)
        keep_large, large = opened(folder / "large.duckdb", 1_000_000)
        keep_small, small = opened(folder / "small.duckdb", 100_000)
        with keep_large, keep_small:
            plain = best_of(lambda: large.sql(PLAIN))
            print(f"Yardstick, a million requests: {plain:.2f} s")
            for name, work in {
                "All eight verdicts, a million requests": lambda: large.budget_status(release="v2"),
                "Comparing two releases of a million": lambda: large.compare(
                    "v1", "v2", percentile=95, metric="duration"
                ),
                "The same at all three budgeted percentiles": lambda: large.compare("v1", "v2"),
                "Finding regressions in two million": large.regressions,
            }.items():
                print(f"{name}: {(taken := best_of(work)):.2f} s, {taken / plain:.1f} yardsticks")
            short, long = (
                best_of(lambda store=store: store.budget_status(last=timedelta(hours=1)), 9)
                for store in (small, large)
            )
            print(f"The last hour: {short:.3f} s; with ten times the history, {long / short:.2f} ×")


if __name__ == "__main__":
    main()
