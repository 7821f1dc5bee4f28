"""What is acknowledged and not yet in the tables: an object for each put, with records in it."""

import io
import time
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from uuid import uuid4

from tailgate_cluster.lake.objects import Objects
from tailgate_collector.decode.compression import zstd
from tailgate_collector.decode.errors import DecodeError
from tailgate_collector.pipeline import journal

FOLDER, FAULTY = "journal", "faulty"
COUNTS = 100  # the encoding of a record that is JSON, and adds to the counters

Record = tuple[int, bytes]


class Content(StrEnum):
    LIVE = "live"
    IMPORT = "import"
    REQUESTS = "requests"  # whose spans another store's retention had removed
    ROLLUPS = "rollups"  # of requests that it had removed
    ORDER = "order"  # from a command to whoever commits


@dataclass(frozen=True)
class Item:
    """Its name says all this, so a listing is enough to plan with."""

    put_ns: int
    spans: int
    bytes: int  # of its records
    unique: str
    content: str

    @property
    def path(self) -> str:
        return f"{FOLDER}/{self.put_ns:020}-{self.spans}-{self.bytes}-{self.unique}.{self.content}"


def waiting(objects: Objects, folder: str = FOLDER) -> list[Item]:
    """Oldest first."""
    found = []
    for path in objects.names(folder):
        stem, _, content = path.rpartition("/")[2].partition(".")
        *numbers, unique = stem.split("-")
        if len(numbers) == 3 and all(map(str.isdigit, numbers)) and content in set(Content):
            put_ns, spans, size = map(int, numbers)
            found.append(Item(put_ns, spans, size, unique, content))
    return found


def put(
    objects: Objects, content: str, records: Iterable[Record], spans: int = 0, put_ns: int = 0
) -> Item:
    data = b"".join(journal.frame(*record) for record in records)
    item = Item(put_ns or time.time_ns(), spans, len(data), uuid4().hex, str(content))
    objects.put(item.path, zstd.compress(data, 1))
    return item


def records(objects: Objects, item: Item) -> list[Record]:
    data = zstd.decompress(objects.get(item.path))
    found = list(journal.records_in(io.BytesIO(data), len(data)))
    if len(data) != item.bytes or any(encoding == journal.DAMAGED for encoding, _ in found):
        raise DecodeError(f"{item.path} is damaged")
    return found


def faulty_path(item: Item) -> str:
    return FAULTY + item.path.removeprefix(FOLDER)
