"""Finds the export that makes a round fail, and sets it aside so that the others get through."""

import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from tailgate_cluster.jobs.changes import Change, Work
from tailgate_cluster.jobs.partition import Partition
from tailgate_cluster.lake import LakeError, Missing, Objects, journal
from tailgate_cluster.lake.journal import Content, Item
from tailgate_cluster.workers import NoWorkers, WorkerDied, Workers
from tailgate_collector.decode.compression import ERRORS
from tailgate_collector.decode.errors import DecodeError
from tailgate_collector.decode.rows import Rows
from tailgate_collector.files.late_scores import add_late_score
from tailgate_collector.pipeline.flush import SET_ASIDE, first_line

_MOST_DEATHS = 3  # rounds in a row with only this export, each of which killed several workers

log = logging.getLogger("tailgate")


class Faults:
    def __init__(self) -> None:
        self.most_items: int | None = None  # in the next round
        self._deaths = Counter[str]()

    def passed(self) -> None:
        self.most_items = self.most_items and 2 * self.most_items
        if self.most_items and self.most_items > 10_000:
            self.most_items = None

    def handle(
        self, error: BaseException, workers: Workers, work: Work, items: Sequence[Item]
    ) -> Change | None:
        """What to commit in their place, or None to try again with fewer."""
        if isinstance(error, LakeError | NoWorkers) and not isinstance(error, WorkerDied | Missing):
            raise error
        if len(items) > 1:
            self.most_items = len(items) // 2
            return None
        (item,) = items
        if isinstance(error, WorkerDied):
            self._deaths[item.path] += 1
            if self._deaths[item.path] < _MOST_DEATHS:
                raise error
        # If this fails too, the workers are to blame.
        workers.gather([workers.submit(partial(_probe, work, item))])
        return _split(work.objects, item) or _set_aside(work.objects, item, first_line(error))


def _probe(work: Work, item: Item) -> None:
    work.objects.get(item.path)
    add_late_score(rows := Rows(), 1, "probe", 0, 1)
    with Partition(work) as partition:
        partition.writer().attribute(rows.take().spans, True)


def _split(objects: Objects, item: Item) -> Change | None:
    with suppress(DecodeError, *ERRORS):
        if item.content == Content.LIVE and len(records := journal.records(objects, item)) > 1:
            half = len(records) // 2
            for some in (records[:half], records[half:]):
                spans = -(-item.spans * len(some) // len(records))
                journal.put(objects, item.content, some, spans, item.put_ns)
            return Change()
    return None


def _set_aside(objects: Objects, item: Item, cause: str) -> Change:
    objects.put(path := journal.faulty_path(item), objects.get(item.path))
    log.error("Spans could not be stored (%s); they are kept in %s/%s", cause, objects.url, path)
    return Change(counts=+Counter({"set_aside": 1, f"refused: {SET_ASIDE}": item.spans}))


def try_again(objects: Objects) -> None:
    for item in journal.waiting(objects, journal.FAULTY):
        objects.put(item.path, objects.get(path := journal.faulty_path(item)))
        objects.delete([path])
