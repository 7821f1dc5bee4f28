"""What a server is to run, and where."""

from dataclasses import dataclass, field
from enum import StrEnum

from tailgate_budgets import BudgetsFile
from tailgate_server.access import Access
from tailgate_server.http.listeners import LOOPBACK
from tailgate_sql.files import Location


class Role(StrEnum):
    RECEIVE = "receive"
    ATTRIBUTE = "attribute"
    DASHBOARD = "dashboard"


@dataclass(frozen=True)
class Settings:
    """A port of 0 is any free one."""

    store: Location
    budgets: BudgetsFile
    host: str = LOOPBACK
    port: int = 0
    otlp_http_port: int = 0
    otlp_grpc_port: int = 0
    dashboard: bool = True
    monitor: bool = True
    access: Access = field(default_factory=Access)
    # On a lake
    roles: frozenset[Role] = frozenset(Role)
    scheduler: str | None = None
    workers: int = 0  # of a local Dask cluster, if there is no scheduler; with 0, threads
