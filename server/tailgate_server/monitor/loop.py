"""The thread that evaluates the budgets, in about a tenth of a core."""

import logging
import threading
import time

import polars as pl

from tailgate_analysis.alerting import FAULTS, Evaluation, describe_fault, evaluate
from tailgate_analysis.change import identities
from tailgate_analysis.selection import Source
from tailgate_analysis.text import in_utc
from tailgate_collector.pipeline.queue import Collector
from tailgate_server import process
from tailgate_server.monitor.alerter import Alerter
from tailgate_server.monitor.histograms import Histograms
from tailgate_server.monitor.records import Records

_POLL_S = 0.25
_REST_PER_WORK = 10
_LEAST_REST_PER_WORK = 3  # where a full rest would let a breach go unnoticed for too long
_NOTICE_WITHIN_S = 7.0  # of its spans being stored
_QUICK_S = 0.5  # an evaluation that takes longer leaves out regressions most of the time
_LEAST_REST_S = 1.0
_LONGEST_GAP_S = 60.0
_SCRAPE_ADVANCE_S = 30.0  # of rest, which a scrape may cut short now, to be made up later
_SCRAPE_MAX_AGE_S = 10.0
_SETTLE_S = 2.0

log = logging.getLogger("tailgate")


class Monitor:
    def __init__(
        self, source: Source, ingest: Collector, records: Records, dashboard_url: str | None
    ) -> None:
        self.source = source
        self.ingest = ingest
        self.histograms = Histograms(source)
        self.latest: Evaluation | None = None
        self.alerter: Alerter | None = None
        self.problems: set[str] = set()  # of the last evaluation
        self.evaluations = 0
        self.last_duration_s = 0.0
        self._dashboard_url = dashboard_url
        self._records = records
        self._term: int | None = None
        self._remembered = pl.DataFrame()
        self._seen: object = None
        self._evaluated_at = self._rested_at = self._asked_at = -float("inf")
        self._search_at = -float("inf")
        self._is_partial = False
        self._evaluated = threading.Condition()
        self._stopping = threading.Event()
        self._wake = threading.Event()
        self._thread = threading.Thread(target=self._run, name="tailgate-monitor", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._wake.set()
        self._thread.join()
        if self.alerter:
            self.alerter.stop()
        self._records.close()

    def refresh(self, timeout_s: float) -> None:
        """Wait for `latest` to cover what has been acknowledged, where that is cheap."""
        if not self._thread.is_alive() or self.last_duration_s > timeout_s or not self._may_hurry():
            return
        self.ingest.settle(_SETTLE_S)
        with self._evaluated:
            if self._is_stale(_SCRAPE_MAX_AGE_S):
                asked = self._asked_at = time.monotonic()
                self._wake.set()
                self._evaluated.wait_for(lambda: self._evaluated_at >= asked, timeout_s)

    @in_utc()
    def _run(self) -> None:
        self.ingest.settle(_SETTLE_S)
        while not self._stopping.is_set():
            is_asked = self._asked_at > self._evaluated_at
            now = time.monotonic()
            is_stale = self._is_stale(_LONGEST_GAP_S) or (
                self._is_partial and now >= self._search_at
            )
            if is_asked or (now >= self._rested_at and is_stale):
                self._evaluate_and_time(is_whole=self._search_at < 0)
                if 0 <= self._search_at <= time.monotonic() and not self._stopping.is_set():
                    self._evaluate_and_time(is_whole=True)
            self._wake.wait(_POLL_S)
            self._wake.clear()

    def _may_hurry(self) -> bool:
        return time.monotonic() >= self._rested_at - _SCRAPE_ADVANCE_S

    def _inputs(self) -> object:
        return self._records.data_version, self._records.term, self.source.budgets()

    def _is_stale(self, max_age_s: float) -> bool:
        return time.monotonic() - self._evaluated_at >= max_age_s or self._inputs() != self._seen

    def _evaluate_and_time(self, is_whole: bool) -> None:
        began, cpu_s, seen = time.monotonic(), time.process_time(), self._inputs()
        try:
            problems = self._evaluate(None if is_whole else self.latest)
        except FAULTS as error:
            problems = {describe_fault(error)}
        process.release_memory()
        for problem in problems - self.problems:
            log.warning("The monitor could not evaluate everything: %s", problem)
        now = time.monotonic()
        work_s = max(now - began, time.process_time() - cpu_s)  # a query may use several cores
        is_slow = is_whole and work_s > _QUICK_S
        self._is_partial = not is_whole
        if is_whole:
            self._search_at = now + 2 * _REST_PER_WORK * work_s if is_slow else -float("inf")
        with self._evaluated:
            if not is_slow:
                rested_at = max(self._rested_at, now) + _rest_after(now - began, work_s)
                self._rested_at = max(rested_at, now + _LEAST_REST_S)
            self.problems, self.last_duration_s, self.evaluations = (
                problems,
                now - began,
                self.evaluations + 1,
            )
            self._evaluated_at, self._seen = began, seen
            self._evaluated.notify_all()

    def _evaluate(self, earlier: Evaluation | None) -> set[str]:
        self.latest = evaluation = evaluate(self.source, earlier)
        if (term := self._records.term) != self._term:
            if self.alerter:
                self.alerter.stop()
            self._term, self.alerter, self._remembered = term, None, pl.DataFrame()
        if term is not None:
            self._alert(evaluation)
        return set(evaluation.problems.values())

    def _alert(self, evaluation: Evaluation) -> None:
        known = identities(evaluation.findings)
        if evaluation.history or (len(known) and not known.equals(self._remembered)):
            self._records.remember_findings(known, evaluation.history)
            self._remembered = known
        self.alerter = self.alerter or Alerter(self._records, self._dashboard_url)
        self.alerter.update(evaluation)


def _rest_after(seconds: float, work_s: float) -> float:
    in_time = max(_NOTICE_WITHIN_S - 2 * seconds, _LEAST_REST_PER_WORK * seconds)
    return min(_REST_PER_WORK * work_s, in_time)
