"""Middleware that makes each route of an ASGI application an action."""

import sys
from collections.abc import Awaitable, Callable, Iterable, MutableMapping
from copy import copy
from functools import partial
from typing import Any

from tailgate._core.context import current, switch
from tailgate._core.state import state
from tailgate._web.request import SEEN, Middleware, WebRequest
from tailgate._web.routes import asgi_route

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

_BODY = ("http.response.body", "http.response.pathsend", "http.response.zerocopysend")


class ASGIMiddleware(Middleware):
    """Time each HTTP request through its last byte, as an action like "POST /chat/{id}".

    `server_timing` adds that header to responses. `exclude` lists paths to leave alone,
    in which `*` is any text.
    """

    def __init__(
        self,
        app: Callable[..., Awaitable[None]],
        server_timing: bool = False,
        exclude: str | Iterable[str] = (),
    ) -> None:
        super().__init__(server_timing, exclude)
        self.app = app
        self._moved_inside = False

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if state.off or scope["type"] != "http" or SEEN in scope or self._works_inside():
            return await self.app(scope, receive, send)
        scope[SEEN] = True
        if self._excluded(scope["path"].removeprefix(scope.get("root_path", ""))):
            before = current()
            switch(self._unrecorded())
            try:
                return await self.app(scope, receive, send)
            finally:
                switch(before)
        before, outer = current(), self._caller(_text(scope.get("headers", ())))
        route = partial(asgi_route, scope)
        request = WebRequest(scope["method"], route, outer, self._server_timing)
        switch(request.inner(outer))
        try:
            await self.app(
                scope, partial(_receive, request, receive), partial(_send, request, send)
            )
        except GeneratorExit as error:  # the garbage collector, in some other task's context
            before = current()
            request.finish(error)
            raise
        except BaseException as error:
            request.finish(error)
            raise
        else:
            request.disconnect()  # still open only if the application gave up on its response
        finally:
            switch(before)

    def _works_inside(self) -> bool:
        """FastAPI's own telemetry discards the context it is called in, so go in beneath it."""
        app: Any = self.app
        traces = getattr(getattr(app, "_native_telemetry", None), "enabled", None)
        if not self._moved_inside and traces and traces() and hasattr(type(app), "add_middleware"):
            inner = copy(self)
            inner.app = app.middleware_stack or app.build_middleware_stack()
            app.middleware_stack, self._moved_inside = inner, True
        return self._moved_inside


async def _receive(request: WebRequest, receive: Receive) -> Message:
    message = await receive()
    if message["type"] == "http.disconnect" and not request.complete:
        request.disconnect()
    return message


async def _send(request: WebRequest, send: Send, message: Message) -> None:
    is_body = message["type"] in _BODY
    if is_body:
        more = message.get("more_body", False)
        request.note_chunk(message.get("body", b""), streamed=more or request.streaming)
        request.complete = request.complete or not more
    elif message["type"] == "http.response.start":
        headers = list(message.get("headers", ()))
        if timing := request.respond(message["status"], _text(headers)):
            headers.append((b"server-timing", timing.encode()))
        message = {**message, "headers": headers}
    try:
        await send(message)
    except OSError:
        request.complete = False
        request.disconnect()
        raise
    if is_body and request.complete:
        # An error page is sent while its exception is being handled.
        request.finish(sys.exception() if request.failed else None)


def _text(headers: Iterable[tuple[bytes, bytes]]) -> dict[str, str]:
    return {key.decode("latin-1").lower(): value.decode("latin-1") for key, value in headers}
