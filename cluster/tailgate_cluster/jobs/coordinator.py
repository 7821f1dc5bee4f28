"""Plans rounds of tasks from the latest catalog, and commits each round whole or not at all.

It keeps nothing that matters. If it dies, or another commits first, the round is planned again.
"""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import astuple
from datetime import timedelta
from functools import partial
from uuid import uuid4

from tailgate_budgets import Budgets
from tailgate_cluster.jobs import compaction, ingest, publishing, rebuild, retention, settings
from tailgate_cluster.jobs.changes import Change, Task, Work
from tailgate_cluster.jobs.faults import Faults
from tailgate_cluster.lake import Catalog, LakeError, Snapshot, State, heartbeat, journal, parquet
from tailgate_cluster.lake.alerts import ALERTS
from tailgate_cluster.lake.catalog import CATALOG
from tailgate_cluster.lake.delta import GRACE
from tailgate_cluster.lake.journal import Content, Item
from tailgate_cluster.workers import NoWorkers, Workers, in_order
from tailgate_collector.pipeline import WriteResult
from tailgate_collector.pipeline.flush import FAULTS, first_line

OVERDUE, REBUILD, RETENTION = "overdue roots", "rebuild", "retention"
COMPACTION, VACUUM = "compaction", "vacuum"

_ROUND_EVERY_S = 4  # a round has a fixed cost, so spans are let gather
_POLL_S = 0.5
_PLAN_EVERY_S = 5
_PUBLISH_EVERY_S = 15  # while spans keep coming
_VACUUM_EVERY_S = 900
_RETRY_JOB_AFTER_S = 30
_MOST_RESULTS = 200
_MOST_ITEMS_PER_TASK = 500
_JOBS: dict[str, Callable[[Work], list[Task]]] = {
    OVERDUE: rebuild.overdue_roots,
    REBUILD: rebuild.stale_groups,
    RETENTION: retention.too_old,
    COMPACTION: compaction.small_files,
}

log = logging.getLogger("tailgate")


class Coordinator:
    def __init__(self, catalog: Catalog, workers: Workers, budgets: Callable[[], Budgets]) -> None:
        self.catalog, self.workers, self.budgets = catalog, workers, budgets
        # Those of `budgets`. Otherwise the lake keeps what it has.
        self.follows_rules = self.follows_retention = False
        self.problem: str | None = None
        self.progress: dict[str, list[int]] = {}  # of each job: tasks done, and in all
        self._objects = catalog.objects
        self._name = uuid4().hex
        self._faults = Faults()
        self._is_turn_of_live = False
        self._due: dict[str, float] = {}
        self._published: dict[str, object] = {}

    def has_rival(self) -> bool:
        beat = heartbeat.read(self._objects)
        return beat is not None and beat.owner != self._name

    @contextmanager
    def announced(self) -> Iterator[None]:
        """Meanwhile, others leave the work to this one."""
        ended = threading.Event()

        def beat() -> None:
            with suppress(LakeError):
                now = heartbeat.Heartbeat(
                    self._name, time.time(), self.problem, dict(self.progress)
                )
                heartbeat.write(self._objects, now)

        def keep_beating() -> None:
            while not ended.wait(heartbeat.EVERY_S):
                beat()

        beat()
        (thread := threading.Thread(target=keep_beating, daemon=True)).start()
        try:
            yield
        finally:
            ended.set()
            thread.join(heartbeat.EVERY_S)
            with suppress(LakeError):
                if not self.has_rival():
                    heartbeat.withdraw(self._objects)

    def run(self, stop: threading.Event) -> None:
        """Until `stop`. It stands by while another does the work."""
        self.follows_rules = True
        while not stop.is_set():
            with self._reporting():
                if not self.has_rival():
                    with self.announced():
                        self._lead(stop)
            stop.wait(_POLL_S)

    def _lead(self, stop: threading.Event) -> None:
        while not stop.is_set():
            is_busy = False
            with self._reporting():
                if self._is_due("rival", heartbeat.EVERY_S) and self.has_rival():
                    return
                is_busy = self.step()
            stop.wait(0 if is_busy else _POLL_S)
        with suppress(*FAULTS):
            self.publish()

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except FAULTS as error:
            if (problem := first_line(error)) != self.problem:
                log.warning("Spans wait in the journal: %s", problem)
            self.problem = problem
        else:
            if self.problem:
                log.warning("Spans are being stored again")
            self.problem = None

    def step(self) -> bool:
        """A round of each job that is due. Say whether more waits."""
        is_busy = self.store_some(patient=True)
        for job in _JOBS:
            if self._is_due(job, _PLAN_EVERY_S):
                is_busy |= self._try(job, partial(self.work_on, job))
        is_quiet = not is_busy and time.monotonic() >= self._due.get("round", 0)
        if self._is_due("publishing", _PUBLISH_EVERY_S) or is_quiet:
            self.publish()
        if self._is_due(VACUUM, _VACUUM_EVERY_S):
            self._try(VACUUM, self.vacuum)
        return is_busy

    def _is_due(self, name: str, every_s: float) -> bool:
        if is_due := time.monotonic() >= self._due.get(name, -math.inf):
            self._due[name] = time.monotonic() + every_s
        return is_due

    def _try(self, job: str, work: Callable[[], bool]) -> bool:
        """A job that fails must not hold up new spans."""
        try:
            if has_more := work():
                del self._due[job]
        except FAULTS as error:
            if not isinstance(error, NoWorkers):
                log.warning(
                    "The %s job failed, and will be tried again: %s", job, first_line(error)
                )
            self._due[job] = time.monotonic() + _RETRY_JOB_AFTER_S
            return False
        return has_more

    def store_some(self, *, patient: bool = False) -> bool:
        """Take from the journal. Say whether to come again at once."""
        snapshot = self.catalog.latest()  # first, so that what is listed is not stored meanwhile
        items, consumed = journal.waiting(self._objects), set(snapshot.state.consumed)
        self._objects.delete([each.path for each in items if each.path in consumed])
        items = [each for each in items if each.path not in consumed]
        work, state = Work(snapshot, self.budgets()), snapshot.new_state()
        orders = [each for each in items if each.content == Content.ORDER]
        for order in orders:
            settings.obey(state, self._objects, order)
        settings.follow(state, work.budgets, self.follows_rules, self.follows_retention)
        if orders or state != snapshot.state:
            self._due.pop(REBUILD, None)
            self._commit(work, state, [], orders)
            return True
        live = [each for each in items if each.content == Content.LIVE]
        others = [each for each in items if each.content != Content.LIVE]
        is_due = not patient or time.monotonic() >= self._due.get("round", 0)
        if live and (not others or self._is_turn_of_live):
            self._is_turn_of_live = False
            taken = self._fitting(live)
            if is_due or len(taken) < len(live):
                self._due["round"] = time.monotonic() + _ROUND_EVERY_S
                self._store(work, state, taken)
                return len(taken) < len(items) or not patient
        if others:
            self._is_turn_of_live = True
            self._store(work, state, others[:1])
        return bool(others)

    def _fitting(self, items: Sequence[Item]) -> Sequence[Item]:
        room: float = self.workers.width()
        most = min(self._faults.most_items or len(items), int(room) * _MOST_ITEMS_PER_TASK)
        for count, item in enumerate(items[:most], 1):
            if (room := room - ingest.size_in_tasks(item)) <= 0:
                return items[:count]
        return items[:most]

    def _store(self, work: Work, state: State, items: Sequence[Item]) -> None:
        try:
            changes, batches = ingest.store(self.workers, work, items)
        except FAULTS as error:
            if self.catalog.latest() is work.snapshot:  # or another has taken them
                if instead := self._faults.handle(error, self.workers, work, items):
                    self._commit(work, state, [instead], items)
                self._due.pop("round", None)
            return
        self._faults.passed()
        state.last_batch += batches
        if items[0].content == Content.LIVE:
            state.counters["last lag_ms"] = max(time.time_ns() - items[0].put_ns, 0) // 10**6
        else:
            result = sum((each.result for each in changes), WriteResult())
            latest = [*state.results.items(), (items[0].path, list(astuple(result)))]
            state.results = dict(latest[-_MOST_RESULTS:])
        self._commit(work, state, changes, items)

    def _commit(
        self, work: Work, state: State, changes: Sequence[Change], items: Sequence[Item] = ()
    ) -> bool:
        if time.time() - work.now > GRACE.total_seconds() / 2:  # a vacuum may have its files
            return False
        for change in changes:
            change.apply_to(state)
        state.consumed = [each.path for each in items] or state.consumed
        removed = [name for change in changes for name in change.removed]
        added = [entry for change in changes for entry in change.added]
        if is_committed := self.catalog.commit(work.snapshot, state, removed, added):
            self._objects.delete([each.path for each in items])
        return is_committed

    def work_on(self, job: str, plan: Callable[[Work], list[Task]] | None = None) -> bool:
        """A few of its tasks, so that new spans do not wait long. Say whether it had any."""
        work = Work(self.catalog.latest(), self.budgets())
        if not (tasks := (plan or _JOBS[job])(work)):
            self.progress.pop(job, None)
            return False
        done = self.progress.get(job, [0])[0]
        self.progress[job] = [done, done + len(tasks)]
        taken = tasks[: 2 * self.workers.width()]
        changes = self.workers.gather([self.workers.submit(task) for task in taken])
        if self._commit(work, work.snapshot.new_state(), changes):
            self.progress[job][0] += len(taken)
        return True

    def publish(self) -> None:
        snapshot = self.catalog.latest()
        if self._published.get(CATALOG) is snapshot:
            return
        names = {table: _digest(snapshot, table) for table in parquet.tables()}
        changed = [table for table in names if self._published.get(table) != names[table]]
        tasks = (partial(publishing.publish, snapshot, table) for table in changed)
        self.workers.gather([self.workers.submit(task) for task in tasks])
        self._published = {CATALOG: snapshot, **names}

    def vacuum(
        self, grace: timedelta = GRACE, report: Callable[[int, int], None] = lambda *_: None
    ) -> bool:
        snapshot, tables = self.catalog.latest(), [*parquet.tables(), CATALOG, ALERTS]
        tasks = [partial(publishing.vacuum, snapshot, table, grace) for table in tables]
        try:
            for done, _ in enumerate(in_order(self.workers, tasks), 1):
                self.progress[VACUUM] = [done, len(tasks)]
                report(done, len(tasks))
        finally:
            self.progress.pop(VACUUM, None)
        return False


def _digest(snapshot: Snapshot, table: str) -> tuple[int, int]:
    names = snapshot.files.filter(table=table)["name"]
    return len(names), int(names.hash().to_numpy().sum())
