"""Talks to a running server's API."""

import math
import re
import ssl
import time
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import orjson
import pyarrow as pa

from tailgate_budgets import TailgateError
from tailgate_sql.files import Presence
from tailgate_sql.query import wire
from tailgate_sql.query.sandbox import Query, QueryError

if TYPE_CHECKING:
    import httpx  # slow to import, so it waits until there is a server

BURST_GAP_S = 0.25


class Unreachable(TailgateError):
    pass


class RemoteClient:
    def __init__(self, presence: Presence) -> None:
        import httpx

        self.presence = presence
        self._last_query, self._gap_s = -math.inf, BURST_GAP_S
        url = presence.url or ""
        self._url = (url if "://" in url else f"http://{url}").rstrip("/")
        try:
            is_local = urlsplit(self._url).hostname in ("127.0.0.1", "::1", "localhost")
        except ValueError as error:
            raise TailgateError(
                f"{url!r} is no address; write one like http://host:8501"
            ) from error
        is_local = is_local or presence.pid != 0  # found through the note beside a store
        token = (presence.token or "").strip()
        if not re.fullmatch("[!-~]*", token):  # httpx would quote it in its error
            raise TailgateError("the token must be ASCII without spaces; check TAILGATE_TOKEN")
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._http = httpx.Client(
            headers=headers | ({"Accept-Encoding": "identity"} if is_local else {}),
            timeout=httpx.Timeout(900, connect=5),
            trust_env=not is_local,  # a proxy cannot reach our loopback
            verify=self._trust(),
        )

    def _trust(self) -> ssl.SSLContext:
        if not self._url.startswith("https"):
            return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # skips loading the system's roots
        if self.presence.certificate is None:
            return ssl.create_default_context()  # the system's roots, or SSL_CERT_FILE
        try:
            context = ssl.create_default_context(cafile=self.presence.certificate)
        except OSError as error:
            raise TailgateError(
                f"cannot read the server's certificate {self.presence.certificate}: "
                f"{error.strerror}; put it back, or restart the server"
            ) from None
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        context.check_hostname = False  # it is pinned, and names the public host
        return context

    def run(self, query: Query) -> pa.Table:
        body = orjson.dumps(wire.pack_query(query), default=str)
        headers = {"Accept": wire.ARROW, "Content-Type": "application/json"}
        # The first query of a burst waits for spans on their way in; the rest need not.
        if query.settles or time.monotonic() - self._last_query > self._gap_s:
            headers[wire.SETTLE] = "1"
        response = self.post("/api/query", content=body, headers=headers)
        self._last_query = time.monotonic()
        self._gap_s = float(response.headers.get(wire.BURST_GAP, self._gap_s))
        if response.headers.get("content-type") != wire.ARROW:
            raise self._not_ours(response)
        return wire.unpack_table(response.content)

    def post(self, route: str, **request: Any) -> "httpx.Response":
        import httpx

        try:
            response = self._http.post(self._url + route, **request)
        except (httpx.TransportError, httpx.InvalidURL) as error:
            raise Unreachable(
                f"cannot reach Tailgate at {self._url} ({error}); check that `tailgate serve` "
                "runs there, and that this is its dashboard's port"
            ) from error
        if response.is_success:
            return response
        try:
            message = response.json()["error"]
        except (ValueError, KeyError, TypeError):
            raise self._not_ours(response) from None
        raise QueryError(message)

    def _not_ours(self, response: "httpx.Response") -> TailgateError:
        return TailgateError(
            f"{self._url} answered {response.status_code}, but not as Tailgate's API does; "
            "give --url the dashboard's address, such as http://host:8501"
        )
