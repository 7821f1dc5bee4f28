"""A lake in a folder, whose rounds a test runs one by one, and what to compare it by."""

import time
from functools import partial
from pathlib import Path
from unittest.mock import patch

import polars as pl
from polars.testing import assert_frame_equal

from tailgate_analysis import Connection
from tailgate_analysis.selection import Source
from tailgate_budgets import parse
from tailgate_cluster.jobs import Coordinator, compaction, coordinator
from tailgate_cluster.jobs.changes import Work
from tailgate_cluster.lake import Catalog, journal
from tailgate_cluster.serving import Follower
from tailgate_cluster.workers import Threads
from tailgate_collector.pipeline import deliveries
from tailgate_collector.span_table import Decoded
from tailgate_sql.query import Query, as_frame
from tailgate_sql.read import COUNT_ONLY, Filter, Reader

VIEWS = ("spans", "requests", "request_steps", "phases", "model_calls", "tool_calls", "scores")


class Lake:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.catalog = Catalog(str(folder))
        self.catalog.open_to_write()
        self.budgets = parse("", "budgets.toml")
        self.coordinator = self.new_coordinator()
        self._followers = []
        self.follower = self.new_follower()
        self.ahead_s = 0

    def new_coordinator(self):
        made = Coordinator(Catalog(str(self.folder)), Threads(), lambda: self.budgets)
        made.follows_rules = made.follows_retention = True
        return made

    def new_follower(self):
        self._followers.append(Follower(Catalog(str(self.folder)), Threads()))
        return self._followers[-1]

    def close(self):
        for follower in self._followers:
            follower.close()

    def declare(self, text):
        self.budgets = parse(text, "budgets.toml")

    def put(self, *tables, content=journal.Content.LIVE):
        """One object of the journal, with a record for each table."""
        each = [deliveries.from_table(Decoded(spans)) for spans in tables]
        records = [(delivery.encoding, delivery.record) for delivery in each]
        return journal.put(self.catalog.objects, content, records, sum(map(len, tables)))

    def _later(self):
        return patch.object(coordinator, "Work", partial(Work, now=time.time() + self.ahead_s))

    def store(self, *tables):
        for spans in tables:
            self.put(spans)
        with self._later():
            while self.coordinator.store_some():
                pass

    def work(self, *jobs, thorough=True):
        self.store()
        with self._later():
            for job in jobs or ("overdue roots", "rebuild", "retention", "compaction"):
                plan = partial(compaction.small_files, thorough=thorough)
                while self.coordinator.work_on(job, plan if job == "compaction" else None):
                    pass

    @property
    def snapshot(self):
        return self.catalog.latest()

    def client(self, follower=None):
        (follower := follower or self.follower).catch_up()
        return follower.store.client

    def connect(self):
        return Connection(Source(self.client(), lambda: self.budgets))

    def sql(self, query):
        return self.client().run(Query(query)).to_pylist()

    def value(self, query):
        ((value,),) = (row.values() for row in self.sql(query))
        return value


def everything(client):
    """Every view's rows, and the histograms that rollups give."""
    found = {view: as_frame(client.run(Query(f"FROM {view} ORDER BY ALL"))) for view in VIEWS}
    reader = Reader(client)
    steps = sorted(set(found["request_steps"]["step"]))
    wanted = [COUNT_ONLY, (None, "duration"), (None, "ttft")]
    wanted += [(step, metric) for step in steps for metric in ("duration", "calls", "per_call")]
    histograms = reader.histograms(Filter(), wanted, None).drop("most")
    sample = reader.requests(Filter(share=1 / 16), "trace", "span", "duration")
    return found | {
        "histograms": histograms.sort(pl.all()),
        "counts": reader.counts(Filter()).drop("first", "last").sort(pl.all()),
        "sample": sample.sort(pl.all()),
    }


def assert_alike(client, other):
    ours, theirs = everything(client), everything(other)
    for name, rows in theirs.items():
        try:
            assert_frame_equal(ours[name], rows, check_exact=True)
        except AssertionError as error:
            raise AssertionError(f"{name}: {error}") from error
