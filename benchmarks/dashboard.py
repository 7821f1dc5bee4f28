"""How long each page takes to draw in Chromium, on a large simulated store under ingest.

    python -m benchmarks.dashboard [--folder KEEP_THE_STORES_HERE] [--release CHECKOUT]

A page is reached by its link, and counts as drawn once its script has ended and its charts are
painted. A cold visit has a window of its own, so nothing computed earlier serves it. All windows
hold every span. The yardstick is a store of 2,000 requests. Browser, sender and server share the
cores.
"""

import argparse
import itertools
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks import measuring, scale, stores
from benchmarks.ingest import ingesting
from tests.dashboard.browser import PAGES, VIEWS, chromium, opened
from tests.support.processes import serving

REQUESTS = 2000, 1_300_000, 13_000_000  # in a week, of about eight spans each


def page_times(browser, program, store, options):
    """For each page, the median seconds when cold, until its regressions show, and on a return."""
    days, times = itertools.count(60), {}
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copy(store, Path(scratch, "tailgate.duckdb"))
        Path(scratch, "budgets.toml").write_text(stores.BUDGETS)
        with (
            serving(scratch, program=program) as server,
            ingesting(server.otlp_http_url, options.rate),
            opened(browser, server.url) as tab,
        ):
            print(f"{server.sql('SELECT count(*) FROM requests')[0][0]:,} requests")
            for path in PAGES:  # the browser fetches its scripts, and the server imports its own
                tab.open(path, last="2m")
                tab.shows("Tailgate")
            for _ in range(options.rounds):
                for path in (*PAGES, *VIEWS):
                    own, seconds = f"{next(days)}d", []
                    for _ in range(2):
                        tab.go("load" if "setup" in path else "setup", last="1m")
                        began = time.perf_counter()
                        seconds.append(tab.go(path, last=own, action=_action_of(path)))
                        if (note := tab.page.get_by_text("Looking for regressions")).count():
                            note.wait_for(state="detached")
                        seconds.append(time.perf_counter() - began)
                    tab.shows("Tailgate")
                    times.setdefault(path, []).append(seconds[:3])
    return {
        path: list(map(statistics.median, zip(*rows, strict=True))) for path, rows in times.items()
    }


def _action_of(path):
    """Without one, such a page is drawn twice, and only the first time would be timed."""
    return "chat" if path.startswith(("action", "profile", "whatif", "frontier")) else ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--rate", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--requests", type=int, nargs="+", default=REQUESTS)
    measuring.add_release_option(parser)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
        options.folder = options.folder or Path(scratch)
        results = {
            name: page_times(browser, program, place / "tailgate.duckdb", options)
            for name, program, place in scale.contenders(options, *options.requests)
        }
    print("Seconds when cold, with its regressions, and on a return |", " | ".join(results))
    for path in (*PAGES, *VIEWS):
        cells = ("{:.2f}, {:.2f}, {:.2f}".format(*times[path]) for times in results.values())
        print(path or "budgets", "|", " | ".join(cells))


if __name__ == "__main__":
    main()
