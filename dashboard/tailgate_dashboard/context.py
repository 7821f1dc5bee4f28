"""What the server hands to the dashboard."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from tailgate_analysis import Connection
from tailgate_budgets import BudgetsFile
from tailgate_sql.files import Location

USER_HEADER, ROLE_HEADER = "x-tailgate-user", "x-tailgate-role"


@dataclass(frozen=True)
class Context:
    connection: Connection
    budgets_file: BudgetsFile
    otlp_http_url: str
    otlp_grpc_address: str
    health: Callable[[], Mapping[str, Any]]  # the collector's, as `GET /healthz` gives it
    data_version: Callable[[], int]  # changes whenever the store does
    store: Location
    listens_on: str  # as `--host` gave it; the addresses above say loopback for "everywhere"
    token_variable: str | None  # the name of the token that senders need, never its value
    may_edit: Callable[[str], bool]  # whether one who offers this token may save the budgets file
