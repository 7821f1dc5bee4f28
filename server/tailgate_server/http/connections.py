"""Keeps slow and idle HTTP connections from piling up, for which uvicorn has no setting."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_CONNECTIONS = 1000
MAX_HEAD_BYTES = 2**20  # a link to the console carries its query
HEAD_S = 10.0
BODY_S = 60.0  # to send a request's body, or to take its reply
_CHECK_EVERY_S = 1.0


class BoundedHttp(HttpToolsProtocol):
    """A request only moves the deadline; a timer for each connection checks it."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._due = self.loop.time() + HEAD_S
        self._head_bytes: int | None = 0  # None within a body
        self._timer = self.loop.call_later(_CHECK_EVERY_S, self._check_deadline)
        if len(self.connections) > MAX_CONNECTIONS:
            self._make_room()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def handle_websocket_upgrade(self) -> None:
        self._timer.cancel()  # pings watch over it from here
        super().handle_websocket_upgrade()

    def data_received(self, data: bytes) -> None:
        if self._head_bytes is not None:
            self._head_bytes += len(data)
        super().data_received(data)
        if (self._head_bytes or 0) > MAX_HEAD_BYTES:
            self._drop()

    def on_headers_complete(self) -> None:
        self._due, self._head_bytes = self.loop.time() + BODY_S, None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        super().on_message_complete()

    def _is_our_turn(self) -> bool:
        cycle = self.cycle
        return bool(
            cycle and not (cycle.response_complete or cycle.more_body or self.flow.write_paused)
        )

    def _check_deadline(self) -> None:
        if self._is_our_turn():
            self._due = self.loop.time() + BODY_S
        if self.loop.time() > self._due:
            self._drop()
        else:
            self._timer = self.loop.call_later(_CHECK_EVERY_S, self._check_deadline)

    def _make_room(self) -> None:
        """Refusing the newcomer would let idle connections lock every sender out."""
        others = (one for one in self.connections if isinstance(one, BoundedHttp))
        waiting = (one for one in others if one is not self and not one._is_our_turn())
        min(waiting, key=lambda one: one._due, default=self)._drop()

    def _drop(self) -> None:
        self.connections.discard(self)
        self.transport.abort()
