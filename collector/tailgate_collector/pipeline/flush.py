"""Stores acknowledged deliveries, and sets aside any that can never be stored."""

import hashlib
import logging
import re
import shutil
import time
from collections import Counter
from collections.abc import Mapping, Sequence

import duckdb
import polars as pl

from tailgate_collector.pipeline import deliveries, journal
from tailgate_collector.pipeline.deliveries import Delivery
from tailgate_collector.pipeline.queue import Pending
from tailgate_collector.pipeline.writer import Prepared, Writer, WriteResult
from tailgate_sql.files import journal_folder
from tailgate_sql.files.ledger import JOURNALED

FAULTS = (Exception, pl.exceptions.PanicException)
SET_ASIDE = "could not be stored, and was set aside"

_DISK_FAULT = re.compile(r"IO Error|No space left|File too large|quota exceeded|Input/output error")

log = logging.getLogger("tailgate")


def first_line(error: BaseException) -> str:
    return (str(error) or type(error).__name__).splitlines()[0]


def _is_disk_fault(error: BaseException) -> bool:
    kinds = OSError | duckdb.IOException | duckdb.ConnectionException
    return isinstance(error, kinds) or bool(_DISK_FAULT.search(str(error)))


class Flusher:
    """Raises only when the store itself cannot be written; the work may then be repeated."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._store = writer.store

    def flush(self, pending: Pending, prepared: Prepared | None = None) -> None:
        batch, refused, since = pending.deliveries, pending.refused, pending.first_arrival
        reached = {JOURNALED: pending.position} if pending.position else {}
        if (batch or refused) and self._attempt(batch, refused, since, prepared, reached):
            self._flush(batch, refused, since)
            with self._writer.lock, self._store.transaction():
                self._store.count(reached)
        if pending.unsampled:
            with self._writer.lock, self._store.transaction():
                self._store.count(
                    {"unsampled": pending.unsampled, "last unsampled": int(time.time())}
                )
        for segment in pending.segments:
            segment.unlink(missing_ok=True)

    def _flush(self, batch: Sequence[Delivery], refused: Counter[str], since: float | None) -> None:
        if not self._attempt(batch, refused, since):
            return
        if len(batch) > 1:
            self._flush(batch[: len(batch) // 2], refused, since)
            self._flush(batch[len(batch) // 2 :], Counter(), since)
            return
        with self._writer.lock, self._store.client.alone(0):  # a query may have had the memory
            cause = self._attempt(batch, refused, since)
        if cause:
            # If even this fails, the delivery is not to blame.
            self._write(self._writer.prepare([]), refused, since, {})
            for delivery in batch:
                self.set_aside(delivery.encoding, delivery.record, cause, delivery.accepted)

    def _attempt(
        self,
        batch: Sequence[Delivery],
        refused: Counter[str],
        since: float | None,
        prepared: Prepared | None = None,
        counts: Mapping[str, int] | None = None,
    ) -> str | None:
        """What went wrong, if that may be the fault of `batch`."""
        try:
            spans = prepared or self._writer.prepare(deliveries.tables_of(list(batch)))
            self._write(spans, refused, since, counts or {})
        except FAULTS as error:
            if _is_disk_fault(error):
                raise
            self._writer.reopen_if_failed()
            return first_line(error)
        return None

    def _write(
        self, spans: Prepared, refused: Counter[str], since: float | None, counts: Mapping[str, int]
    ) -> None:
        def count(result: WriteResult) -> None:
            reasons = refused + result.refused()
            self._store.count(
                {f"refused: {reason}": number for reason, number in reasons.items()}
                | {f"last refused: {reason}": int(time.time()) for reason in reasons}
                | {"accepted": result.new, "duplicate": result.duplicates}
                | {"last lag_ms": round((time.monotonic() - since) * 1000) if since else 0}
                | {"last disk_free": shutil.disk_usage(self._store.path).free}
                | dict(counts)
            )

        self._writer.write(spans, count, live=True)

    def set_aside(self, encoding: int, record: bytes, cause: str, spans: int = 0) -> None:
        path = journal_folder(self._store.path) / f"{_name(record)}.faulty"
        journal.keep(path, encoding, record)
        log.error("A request's spans could not be stored (%s); they are kept in %s", cause, path)
        counts = {"set_aside": 1} | ({f"refused: {SET_ASIDE}": spans} if spans else {})
        with self._writer.lock, self._store.transaction():
            self._store.count(counts)


def _name(record: bytes) -> int:
    """A number, as segments have, and the same whenever this record is set aside."""
    return int.from_bytes(hashlib.sha256(record).digest()[:6], "big")
