"""The note in which the process that commits says that it is alive, and how its jobs stand.

It only spares two processes the same work. If both do it anyway, one's commit is refused.
"""

import json
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field

from tailgate_cluster.lake.objects import Missing, Objects

EVERY_S = 2
_STALE_S = 7
_NAME = "heartbeat.json"


@dataclass(frozen=True)
class Heartbeat:
    owner: str
    time: float
    problem: str | None = None
    jobs: dict[str, list[int]] = field(default_factory=dict)  # tasks done, and in all


def read(objects: Objects) -> Heartbeat | None:
    """None unless it is recent."""
    with suppress(Missing, ValueError, TypeError):
        beat = Heartbeat(**json.loads(bytes(objects.get(_NAME))))
        return beat if abs(time.time() - beat.time) < _STALE_S else None
    return None


def write(objects: Objects, beat: Heartbeat) -> None:
    objects.put(_NAME, json.dumps(asdict(beat)).encode())


def withdraw(objects: Objects) -> None:
    objects.delete([_NAME])
