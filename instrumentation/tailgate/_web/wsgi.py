"""Middleware that makes each route of a WSGI application an action."""

from collections.abc import Callable, Iterable, Iterator, Sized
from functools import partial
from typing import Any

from tailgate._core.state import state
from tailgate._core.streams import Relay
from tailgate._web.request import SEEN, Middleware, WebRequest
from tailgate._web.routes import wsgi_route

Write = Callable[[bytes], object]
StartResponse = Callable[..., Write]


class WSGIMiddleware(Middleware):
    """Time each request through its last byte, as an action like "POST /chat/{id}".

    `server_timing` adds that header to responses. `exclude` lists paths to leave alone,
    in which `*` is any text.
    """

    def __init__(
        self,
        app: Callable[..., Iterable[bytes]],
        server_timing: bool = False,
        exclude: str | Iterable[str] = (),
    ) -> None:
        super().__init__(server_timing, exclude)
        self.app = app

    def __call__(self, environ: dict[str, Any], start_response: StartResponse) -> Iterable[bytes]:
        if state.off or SEEN in environ:
            return self.app(environ, start_response)
        environ[SEEN] = True
        # An excluded request is followed too, because its body may run steps after we return.
        is_excluded = bool(self._excluded(environ.get("PATH_INFO", "")))
        outer = self._unrecorded() if is_excluded else self._caller(_headers(environ))
        method, route = environ.get("REQUEST_METHOD", ""), partial(wsgi_route, self.app, environ)
        was_cold = state.cold
        request = WebRequest(method, route, outer, self._server_timing and not is_excluded)
        if is_excluded:
            state.cold = was_cold
        relay = Relay(request, outer, streaming=False)
        server = relay.resume()
        try:
            body = self.app(environ, partial(_start_response, request, start_response))
        except BaseException as error:
            request.finish(error)
            raise
        finally:
            relay.pause(server)
        if type(body) is environ.get("wsgi.file_wrapper"):
            request.finish()  # wrapping it would cost the server its fast way to send a file
            return body
        return (_SizedBody if isinstance(body, Sized) else _Body)(body, request, relay)


class _Body:
    def __init__(self, body: Any, request: WebRequest, relay: Relay) -> None:
        self._body = body
        self._chunks: Iterator[bytes] | None = None
        self._request = request
        self._relay = relay
        self._streamed = bool(getattr(body, "streaming", not isinstance(body, Sized)))

    def __iter__(self) -> Iterator[bytes]:
        return self

    def __next__(self) -> bytes:
        server = self._relay.resume()
        try:
            if self._chunks is None:
                self._chunks = iter(self._body)
            chunk = next(self._chunks)
        except BaseException as error:
            self._request.finish(None if isinstance(error, StopIteration) else error)
            raise
        finally:
            self._relay.pause(server)
        self._request.note_chunk(chunk, self._streamed)
        return chunk

    def close(self) -> None:
        self._request.disconnect()  # still open only if the server stopped reading
        if hasattr(self._body, "close"):
            server = self._relay.resume()
            try:
                self._body.close()
            finally:
                self._relay.pause(server)


class _SizedBody(_Body):
    """Servers work out a Content-Length from a body of one chunk."""

    def __len__(self) -> int:
        return len(self._body)


def _start_response(
    request: WebRequest,
    start_response: StartResponse,
    status: str,
    headers: list[tuple[str, str]],
    exc_info: Any = None,
) -> Write:
    code = int(status[:3]) if status[:3].isdecimal() else 0
    if timing := request.respond(code, {key.lower(): str(value) for key, value in headers}):
        headers = [*headers, ("Server-Timing", timing)]
    write = start_response(status, headers, *([exc_info] if exc_info else []))

    def noted(chunk: bytes) -> object:
        request.note_chunk(chunk, streamed=True)
        return write(chunk)

    return noted


def _headers(environ: dict[str, Any]) -> dict[str, str]:
    return {
        key[5:].lower().replace("_", "-"): value
        for key, value in environ.items()
        if key.startswith("HTTP_")
    }
