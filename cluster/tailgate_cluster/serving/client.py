"""How a command or a notebook queries a lake."""

import atexit
import math
import os
import threading
import time
from functools import cache

import pyarrow as pa

from tailgate_budgets import TailgateError
from tailgate_cluster.lake import Catalog
from tailgate_cluster.serving.follower import BURST_GAP_S, Follower, local_server
from tailgate_cluster.workers import Workers, workers_at
from tailgate_sql.files import LakeUrl
from tailgate_sql.query import Query, RemoteClient
from tailgate_sql.query.remote import Unreachable

MOST_SETTLE_S = 60


class LakeClient:
    """Goes through a dashboard on this machine, or else follows the lake itself."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._server: RemoteClient | None = None
        self._follower: Follower | None = None
        self._last_query, self._is_current = -math.inf, False
        self._lock = threading.Lock()

    def run(self, query: Query) -> pa.Table:
        with self._lock:
            if not (self._follower or self._server) and (found := local_server(self._url)):
                self._server = RemoteClient(found)
        if server := self._server:
            try:
                return server.run(query)
            except Unreachable:
                self._server = None
        try:
            return self._followed(query.settles).store.client.run(query)
        finally:
            self._last_query = time.monotonic()

    def _followed(self, settles: bool) -> Follower:
        with self._lock:
            if not self._follower:
                (catalog := Catalog(self._url)).latest()  # so that a typo leaves no serving store
                self._follower = Follower(catalog, _workers())
                atexit.register(self.close)
            if settles or time.monotonic() - self._last_query > BURST_GAP_S or not self._is_current:
                self._is_current = False
                if not self._follower.settle(MOST_SETTLE_S):
                    raise TailgateError(
                        "the lake is still storing spans that it took; try again shortly"
                    )
                self._is_current = True
            return self._follower

    def notice_writes(self) -> None:
        """Its next query waits for what this process has just stored."""
        self._is_current, self._server = False, None

    def close(self) -> None:
        with self._lock:
            follower, self._follower, self._is_current = self._follower, None, False
        if follower:
            follower.close()


def _workers() -> Workers:
    return workers_at(os.environ.get("TAILGATE_SCHEDULER"))


@cache
def client_of(lake: LakeUrl) -> LakeClient:
    return LakeClient(lake.url)
