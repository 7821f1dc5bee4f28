"""Counts the acknowledged spans that a damaged journal or DuckDB log no longer holds."""

import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from tailgate_collector.pipeline import deliveries, journal
from tailgate_collector.pipeline.flush import FAULTS
from tailgate_sql.files.ledger import IMPORTED, JOURNALED
from tailgate_sql.store import Store


def count_losses(store: Store, acknowledged: Mapping[str, int], segments: Sequence[Path]) -> None:
    """Before `segments` are stored. Afterwards the store is level with the ledger."""
    stored = {name: store.counter(name) for name in acknowledged}
    behind = {name: total for name, total in acknowledged.items() if total > stored[name]}
    if not behind:
        return
    lost = max(acknowledged[IMPORTED] - stored[IMPORTED], 0)
    reached, end = stored[JOURNALED], acknowledged[JOURNALED]
    for segment in segments:
        if (first := journal.position_of(segment)) is not None:
            lost += max(min(first, end) - reached, 0)
            reached = max(reached, first + _spans_in(segment))
    lost += max(end - reached, 0)
    with store.transaction():
        store.count(behind | ({"lost": lost, "last lost": int(time.time())} if lost else {}))
    if lost:
        logging.getLogger("tailgate").error(describe_loss(lost))


def describe_loss(spans: int) -> str:
    return (
        f"{spans:,} acknowledged span{' is' if spans == 1 else 's are'} lost: the journal or the "
        "store's log was cut or damaged. Check the disk; import them again if you have a copy"
    )


def _spans_in(segment: Path) -> int:
    total = 0
    for record in journal.records(segment):
        with suppress(*FAULTS):
            total += deliveries.from_record(*record).accepted
    return total
