"""A lake's health, with the same keys as one node's."""

import time
from collections.abc import Sequence
from typing import Any

from tailgate_cluster.lake import Objects, heartbeat, journal

_PATIENCE_S = 10  # for the role to start


def of_journal(objects: Objects, consumed: Sequence[str]) -> dict[str, Any]:
    """`storing` says why spans that are acknowledged are not being stored, if they are not."""
    stored = set(consumed)
    items = [each for each in journal.waiting(objects) if each.spans and each.path not in stored]
    lag_s = max(time.time() - items[0].put_ns / 1e9, 0) if items else 0.0
    beat = heartbeat.read(objects)
    is_abandoned = not beat and lag_s > _PATIENCE_S
    return {
        "waiting_spans": sum(each.spans for each in items),
        "lag_s": round(lag_s, 3),
        "storing": "no process has the role `attribute`" if is_abandoned else beat and beat.problem,
        "jobs": {job: {"done": done, "of": total} for job, (done, total) in beat.jobs.items()}
        if beat
        else {},
    }
