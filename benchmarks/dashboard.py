"""How long each page takes to draw in Chromium, on a large simulated store under ingest.

    python -m benchmarks.dashboard [--folder KEEP_THE_STORE_HERE] [--rate SPANS_A_SECOND]

A page is reached by its link, and counts as drawn once its script has ended and its charts are
painted. "Walking" opens the pages in turn on one window, starting cold on the first screen. A
"cold" visit has a window of its own, so nothing computed earlier serves it. All windows hold every
span. The yardstick is the same walk over a store of 2,000 requests. Browser, sender and server
share the cores.
"""

import argparse
import itertools
import shutil
import statistics
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import httpx

from benchmarks import stores
from benchmarks.ingest import HEADERS
from benchmarks.otlp_load import SPANS, Template
from benchmarks.simulation import World
from tests.dashboard.browser import PAGES, VIEWS, chromium, opened
from tests.support.processes import serving

RELEASES = {"v1": World(), "v2": World(ann=3)}
REQUESTS = 1_300_000  # of about eight spans
ROUNDS = 3


@contextmanager
def ingesting(url, rate):
    templates, stop = [Template(seed) for seed in range(10)], threading.Event()

    def send():
        with httpx.Client(headers=HEADERS, timeout=60) as client:
            began = time.monotonic()
            for number, template in enumerate(itertools.cycle(templates)):
                if stop.wait(began + number * SPANS / rate - time.monotonic()):
                    return
                client.post(f"{url}/v1/traces", content=template.body()).raise_for_status()

    (sender := threading.Thread(target=send)).start()
    try:
        yield
    finally:
        stop.set()
        sender.join()


def page_times(browser, store, rate):
    """For each page, the median seconds when walking, cold, and on a return."""
    days, times = itertools.count(30), {}
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copy(store, Path(scratch, "tailgate.duckdb"))
        Path(scratch, "budgets.toml").write_text(stores.BUDGETS)
        with (
            serving(scratch) as server,
            ingesting(server.otlp_http_url, rate),
            opened(browser, server.url) as tab,
        ):
            print(f"{server.sql('SELECT count(*) FROM spans')[0][0]:,} spans")
            for path in PAGES:  # the browser fetches its scripts, and the server imports its own
                tab.open(path, last="2m")
                tab.shows("Tailgate")
            for _ in range(ROUNDS):
                shared = f"{next(days)}d"
                walk = {path: tab.go(path, last=shared) for path in (*PAGES, *VIEWS)}
                for path, seconds in walk.items():
                    own, pair = f"{next(days)}d", []
                    for _ in range(2):
                        tab.go("sql" if "setup" in path else "setup", last="1m")
                        pair.append(tab.go(path, last=own))
                    tab.shows("Tailgate")
                    times.setdefault(path, []).append([seconds, *pair])
    return {
        path: list(map(statistics.median, zip(*rows, strict=True))) for path, rows in times.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--rate", type=int, default=2000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
        results = []
        for requests in (2000, REQUESTS):
            if not (store := Path(options.folder or scratch, f"{requests}.duckdb")).exists():
                stores.fill(store, RELEASES, requests // len(RELEASES))
            results.append(page_times(browser, store, options.rate))
    print("| Page | Walking | Cold | Again | Cold, against the small store |")
    for path, seconds in results[1].items():
        shown = " | ".join(f"{each:.2f} s" for each in seconds)
        print(f"| {path or 'budgets'} | {shown} | {seconds[1] / results[0][path][1]:.1f} × |")


if __name__ == "__main__":
    main()
