"""The table in which dashboards share the state of alerts, and agree on which of them sends."""

import json
from dataclasses import asdict, dataclass, field

import polars as pl

from tailgate_cluster.lake.objects import Objects
from tailgate_cluster.lake.versioned import Version, VersionedTable
from tailgate_sql.store.alerts import OutboxRow

ALERTS = "alerts"

_MOMENT = pl.Datetime("us", "UTC")
_FINDINGS = pl.Schema(
    dict.fromkeys(("id", "action", "step"), pl.String()) | {"earliest": _MOMENT, "latest": _MOMENT}
)


@dataclass
class Shared:
    sender: str | None = None  # the dashboard that has the lease
    state: str | None = None
    outbox: list[OutboxRow] = field(default_factory=list)
    history: str | None = None  # of regressions

    @classmethod
    def of(cls, version: Version) -> "Shared":
        return cls(**json.loads(version.note))

    def encode(self) -> str:
        return json.dumps(asdict(self))


class AlertsTable(VersionedTable):
    """Its rows are the ids that regressions were given."""

    def __init__(self, objects: Objects) -> None:
        super().__init__(objects, ALERTS, _FINDINGS)

    def findings(self) -> tuple[pl.DataFrame, str | None]:
        """Those rows, and the history."""
        latest = self.latest()
        return (latest.rows, Shared.of(latest).history) if latest else (_FINDINGS.to_frame(), None)
