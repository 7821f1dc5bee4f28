"""Sends requests to an HTTP endpoint."""

import errno
import json
import re
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import suppress
from ipaddress import ip_address
from time import perf_counter_ns
from typing import Any

import aiohttp
import polars as pl
from multidict import CIMultiDict
from yarl import URL

from tailgate import attributes as names
from tailgate.internal import EMBEDDINGS, operation_of
from tailgate_budgets import TailgateError
from tailgate_collector.span_table import Kind
from tailgate_load.inputs.bodies import as_sent
from tailgate_load.plan import Plan
from tailgate_load.targets import answers, timestamps
from tailgate_load.targets.exchange import OUT_OF_RESOURCES, Exchange
from tailgate_server.process import allow_open_files

_TOKEN = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_OUR_OWN_LIMITS = (errno.EMFILE, errno.ENFILE, errno.EADDRNOTAVAIL, errno.ENOBUFS)
_MAY_PASS = (408, 409, 425, 429)  # unlike other 4xx, these do not mean that the request is wrong
# Below the 5 s after which uvicorn and Node hang up, so that no request meets a closing socket.
_KEEP_IDLE_S = 4
_QUOTED_BYTES = 300


class HttpTarget:
    kind = Kind.CLIENT

    def __init__(self, plan: Plan, address: str) -> None:
        self._url = url = _checked_url(address)
        bodies = [as_sent(body) for body in plan.each_body]
        self._method = (plan.method or ("GET" if bodies == [None] else "POST")).upper()
        if not _TOKEN.fullmatch(self._method):
            raise TailgateError(f"{plan.method!r} is no HTTP method; write one like POST")
        self._headers = _checked_headers(plan.headers)
        if url.user and "Authorization" in self._headers:
            raise TailgateError("the URL and a header both give credentials; keep one")
        if not all(body is None or isinstance(body, bytes) for body in bodies):
            self._headers.setdefault("Content-Type", "application/json")
        self._operation = operation_of(self._method, url.path)
        self._bodies = [(self._encoded(body), self._facts(body)) for body in bodies]
        self._keeps_answers = plan.score is not None
        self._proxy = _proxy_for(url)
        self.label = f"{self._method} {url.origin()}{url.path}"
        self.action_names = [f"{self._method} {url.path}", url.name]

    async def open(self) -> None:
        allow_open_files(65_536)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0, keepalive_timeout=_KEEP_IDLE_S, socket_factory=timestamps.open_socket
            ),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers=self._headers,
            timeout=aiohttp.ClientTimeout(total=None),  # the generator keeps the time
        )

    async def close(self) -> None:
        await self._session.close()

    def own_spans(self) -> Iterator[pl.DataFrame]:
        return iter(())

    async def send(self, exchange: Exchange) -> None:
        data, facts = self._bodies[exchange.body]
        exchange.facts |= facts
        if names.MODEL_CALL in facts:
            exchange.facts[names.CALL_SENT_MS] = (perf_counter_ns() - exchange.due_ns) / 1e6
        timestamps.current.set(times := timestamps.Timestamps())  # each request has its own task
        try:
            async with self._session.request(
                self._method,
                self._url,
                data=data,
                headers=exchange.trace_headers(),
                allow_redirects=False,
                proxy=self._proxy,
            ) as response:
                exchange.sent_ns = times.sent_ns
                if times.sent_ns and names.MODEL_CALL in facts:
                    exchange.facts[names.CALL_SENT_MS] = (times.sent_ns - exchange.due_ns) / 1e6
                await self._read(response, exchange, times)
            exchange.by_kernel = times.received_ns > exchange.due_ns
            if exchange.by_kernel:
                exchange.end_ns = times.received_ns
                answers.backdate(exchange, times)
        except (aiohttp.ClientError, OSError) as error:
            # Only the type is kept: a message can quote the URL's query.
            is_ours = getattr(error, "errno", None) in _OUR_OWN_LIMITS
            exchange.error = OUT_OF_RESOURCES if is_ours else type(error).__name__
            exchange.refusal = self._unreachable(error)
        finally:
            times.is_done = True

    async def _read(
        self, response: aiohttp.ClientResponse, exchange: Exchange, times: timestamps.Timestamps
    ) -> None:
        status = exchange.facts[names.HTTP_STATUS] = response.status
        if status >= 300:
            exchange.error = str(status)
            said = await response.content.read(answers.MAX_KEPT_BYTES)
            if status < 500 and status not in _MAY_PASS:
                exchange.refusal = self._refused(status, said)
            return
        sized, from_model = response.content_length is not None, names.MODEL_CALL in exchange.facts
        answer = answers.reader(
            exchange, response.content_type, sized, from_model, self._keeps_answers
        )
        try:
            while piece := await response.content.readany():
                times.note_read()
                answer.take(piece)
        finally:
            answer.finish()

    def _encoded(self, body: Any) -> bytes | None:
        if body is None or isinstance(body, bytes):
            return body
        if self._url.path.endswith("/completions") and _streams(body):
            body = {"stream_options": {"include_usage": True}} | body
        return json.dumps(body, separators=(",", ":")).encode()

    def _facts(self, body: Any) -> dict[str, Any]:
        facts: dict[str, Any] = {names.STREAMING: True} if _streams(body) else {}
        if self._operation not in (None, EMBEDDINGS):
            facts |= {names.MODEL_CALL: True, names.OPERATION: self._operation}
            if isinstance(body, dict) and isinstance(body.get("model"), str):
                facts[names.REQUEST_MODEL] = body["model"]
        return facts

    def _refused(self, status: int, said: bytes) -> str:
        if status < 400:
            return f"{self.label} redirects ({status}), which is not followed; give the final URL"
        text = said[: 10 * _QUOTED_BYTES].decode(errors="replace")
        for secret in re.findall(r"\S{6,}", " ".join(self._headers.values())):
            text = text.replace(secret, "…")
        advice = (
            "the credentials in --header" if status in (401, 403) else "the URL, method and body"
        )
        return f"{self.label} answered {status} {text[:_QUOTED_BYTES]!r}; check {advice}"

    def _unreachable(self, error: Exception) -> str | None:
        if isinstance(error, aiohttp.ClientResponseError):
            return f"{self.label} did not answer in HTTP; check the scheme and the port"
        if not isinstance(error, aiohttp.ClientConnectorError):
            return None
        is_refused = isinstance(error.os_error, ConnectionRefusedError)
        cause = "nothing listens there" if is_refused else error.os_error.strerror
        through = " through the proxy" if self._proxy else ""
        return f"cannot reach {self._url.origin()}{through}: {cause}; is the service running?"


def _streams(body: Any) -> bool:
    return isinstance(body, dict) and body.get("stream") is True


def _checked_url(address: str) -> URL:
    with suppress(ValueError):
        if (url := URL(address)).scheme in ("http", "https") and url.host and url.port:
            return url
    raise TailgateError("the target is no HTTP address; write one like http://127.0.0.1:8000/chat")


def _checked_headers(headers: Mapping[str, str]) -> CIMultiDict[str]:
    for name, value in headers.items():
        if not _TOKEN.fullmatch(name):
            raise TailgateError("a header's name is not valid; write it like 'X-Tenant: acme'")
        if not value.isprintable():
            raise TailgateError(f"the header {name} holds a line break or a control character")
        if name.lower() in ("traceparent", "tracestate", "content-length"):
            raise TailgateError(f"the header {name} is set for each request; leave it out")
    return CIMultiDict(headers)


def _proxy_for(url: URL) -> str | None:
    host = (url.host or "").rstrip(".")
    try:
        address = ip_address(host)
        is_here = address.is_loopback or address.is_unspecified
    except ValueError:
        is_here = host == "localhost" or host.endswith(".localhost")
    if is_here or urllib.request.proxy_bypass(host):
        return None
    proxy = urllib.request.getproxies().get(url.scheme)
    return proxy and (proxy if "://" in proxy else f"http://{proxy}")
