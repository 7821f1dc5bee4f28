"""Lets a command write to a lake: through the journal, and by doing the work if nobody else is."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial

import polars as pl

from tailgate_budgets import Budgets, Rule, TailgateError
from tailgate_cluster.jobs import Coordinator, compaction, faults, settings
from tailgate_cluster.jobs.coordinator import COMPACTION, OVERDUE, REBUILD, RETENTION, VACUUM
from tailgate_cluster.lake import Catalog, heartbeat, journal
from tailgate_cluster.lake.journal import Content, Item
from tailgate_cluster.serving.client import client_of
from tailgate_cluster.workers import workers_at
from tailgate_collector.pipeline import WriteResult, deliveries, without_attributes
from tailgate_collector.span_table import SCHEMA, Decoded
from tailgate_sql.files import LakeUrl
from tailgate_sql.schema import rules as stored_rules

_POLL_S = 0.2
_PATIENCE_S = 60  # for a server that says that it cannot store


class LakeWriter:
    def __init__(self, lake: LakeUrl, budgets: Budgets, stack: ExitStack) -> None:
        self.client, self.catalog = client_of(lake), Catalog(lake.url)
        self.catalog.open_to_write()
        self._objects, self._budgets, self._stack = self.catalog.objects, budgets, stack
        workers = stack.enter_context(closing(workers_at(None)))
        self._coordinator = Coordinator(self.catalog, workers, lambda: budgets)
        self._is_announced = False
        self._troubled_since: float | None = None

    @property
    def has_server(self) -> bool:
        return self._coordinator.has_rival()

    def _is_alone(self) -> bool:
        if self._coordinator.has_rival():
            return False
        if not self._is_announced:
            self._is_announced = True
            self._stack.enter_context(self._coordinator.announced())
        return True

    def _wait(self) -> None:
        """A moment, for the server that does the work."""
        beat, now = heartbeat.read(self._objects), time.monotonic()
        self._troubled_since = (self._troubled_since or now) if beat and beat.problem else None
        if beat and now > (self._troubled_since or now) + _PATIENCE_S:
            raise TailgateError(f"the lake's server cannot store spans: {beat.problem}")
        time.sleep(_POLL_S)

    def _see_through(self, items: Sequence[Item]) -> None:
        newest = max((each.put_ns for each in items), default=0)
        while any(each.put_ns <= newest for each in journal.waiting(self._objects)):
            if self._is_alone():
                self._coordinator.store_some()
            else:
                self._wait()
        self.client.notice_writes()

    def _stored(self, content: Content, records: list[journal.Record], spans: int) -> WriteResult:
        self._see_through([item := journal.put(self._objects, content, records, spans)])
        if (result := self.catalog.latest().state.results.get(item.path)) is None:
            raise TailgateError(
                f"some spans could not be stored, and are kept in {self._objects.url}/"
                f"{journal.faulty_path(item)}; the log says why"
            )
        return WriteResult(*result)

    def write(self, spans: pl.DataFrame) -> WriteResult:
        if spans.is_empty():
            return WriteResult()
        spans = without_attributes(spans.select(SCHEMA.names()), self._budgets.drop_attributes)
        delivery = deliveries.from_table(Decoded(spans.cast(SCHEMA)))
        landed = self._stored(Content.IMPORT, [(delivery.encoding, delivery.record)], len(spans))
        landed.warn()
        return landed

    def add_requests(self, *tables: pl.DataFrame) -> int:
        return self._stored(Content.REQUESTS, _records(tables), 0).new

    def add_rollups(self, rows: pl.DataFrame) -> None:
        self._stored(Content.ROLLUPS, _records([rows]), 0)

    def setting(self, key: str) -> str | None:
        self._see_through(journal.waiting(self._objects))
        return self.catalog.latest().state.settings.get(key)

    def set_setting(self, key: str, value: str) -> None:
        self._see_through([settings.order_setting(self._objects, key, value)])

    def use_rules(self, rules: Sequence[Rule], *, force: bool = False) -> None:
        is_same = stored_rules.encode(rules) == self.catalog.latest().state.rules
        if not is_same and not self._is_alone():
            if not force:  # the server follows its own budgets file
                return
            raise TailgateError(
                "the running server follows other rules; put these in its budgets file, "
                "or stop it first"
            )
        if force or not is_same:
            self._see_through([settings.order_rebuild(self._objects, rules)])

    def rebuild_some(self) -> float | None:
        done, total = self.catalog.latest().rebuilt
        if self._is_alone():
            has_more = self._coordinator.work_on(REBUILD)
        elif has_more := done < total:
            self._wait()
        self.client.notice_writes()
        return done / max(total, 1) if has_more else None

    def maintain(self, report: Callable[[str, int, int], None]) -> None:
        """Store what waits, and end each job. `report` takes one, and its tasks done of all."""
        faults.try_again(self._objects)
        self._see_through(journal.waiting(self._objects))
        coordinator = self._coordinator
        if not self._is_alone():
            return self._watch(report)
        coordinator.follows_retention = "retention" in self._budgets.model_fields_set
        coordinator.store_some()
        thorough = partial(compaction.small_files, thorough=True)
        for job, plan in (
            (OVERDUE, None),
            (REBUILD, None),
            (RETENTION, None),
            (COMPACTION, thorough),
        ):
            done = 0
            while coordinator.work_on(job, plan):
                done, total = coordinator.progress[job]
                report(job, done, total)
            report(job, done, done)
        coordinator.vacuum(report=partial(report, VACUUM))
        return self.client.notice_writes()

    def _watch(self, report: Callable[[str, int, int], None]) -> None:
        seen: dict[str, int] = {}
        while (beat := heartbeat.read(self._objects)) and beat.jobs:
            for job, (done, total) in beat.jobs.items():
                report(job, done, total)
                seen[job] = total
            self._wait()
        for job, total in seen.items():
            report(job, total, total)

    def finish(self) -> None:
        if self._is_announced:
            while self._coordinator.work_on(COMPACTION):
                pass
        self._coordinator.publish()


def _records(tables: Sequence[pl.DataFrame]) -> list[journal.Record]:
    encoding = deliveries.Encoding.SPAN_TABLE
    return [(encoding, each.write_ipc_stream(None).getvalue()) for each in tables]


@contextmanager
def open_writer(lake: LakeUrl, budgets: Budgets) -> Iterator[LakeWriter]:
    with ExitStack() as stack:
        yield (writer := LakeWriter(lake, budgets, stack))
        writer.finish()
