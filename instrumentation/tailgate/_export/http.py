"""OTLP over HTTP with the standard library, at a fraction of the stock exporter's cost."""

import base64
import gzip
import http.client
import ssl
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any
from urllib.parse import unquote, urlsplit

from tailgate import attributes as names
from tailgate._export.config import Destination
from tailgate._export.encode import encode_request, rejected_spans
from tailgate._export.transport import Batch, SendError

_RETRY_HTTP = (429, 502, 503, 504)
_MAX_RESPONSE = 1 << 16
_NO_TOKEN = (
    "it wants its token; set OTEL_EXPORTER_OTLP_HEADERS='Authorization=Bearer TOKEN', "
    "or pass init(headers=...)"
)


class HttpTransport:
    def __init__(self, destination: Destination) -> None:
        url, timeout = urlsplit(destination.url), destination.timeout_s
        self.reaches_tailgate: bool | None = None
        self._gzip = destination.gzip
        self._path = (url.path or "/") + (f"?{url.query}" if url.query else "")
        self._headers = {**destination.headers, "content-type": "application/x-protobuf"}
        if self._gzip:
            self._headers["content-encoding"] = "gzip"
        if url.username:
            login = unquote(f"{url.username}:{url.password or ''}").encode()
            self._headers.setdefault("authorization", f"Basic {base64.b64encode(login).decode()}")
        self._connection = http.client.HTTPConnection(destination.address, timeout=timeout)
        if url.scheme == "https":
            tls = ssl.create_default_context(cafile=destination.certificate or None)
            if destination.client_certificate:
                tls.load_cert_chain(destination.client_certificate, destination.client_key or None)
            self._connection = http.client.HTTPSConnection(
                destination.address, timeout=timeout, context=tls
            )

    def send(self, resource: Mapping[str, Any], batch: Batch) -> int:
        self._headers.pop(names.UNSAMPLED_HEADER, None)
        if batch.unsampled:
            self._headers[names.UNSAMPLED_HEADER] = str(batch.unsampled)
        return rejected_spans(self._post(encode_request(resource, batch.encoded)))

    def _post(self, request: bytes) -> bytes:
        body = gzip.compress(request, compresslevel=1) if self._gzip else request
        reused = self._connection.sock is not None
        try:
            self._connection.request("POST", self._path, body, self._headers)
            response = self._connection.getresponse()
            answer = response.read(_MAX_RESPONSE)
        except (OSError, http.client.HTTPException) as error:
            self.close()
            if reused and not isinstance(error, TimeoutError):  # the server closed it while idle
                return self._post(request)
            absent = isinstance(error, OSError) and not isinstance(
                error, TimeoutError | ConnectionResetError | BrokenPipeError
            )
            raise SendError(str(error) or type(error).__name__, retry=True, absent=absent) from None
        if not response.isclosed():
            self.close()
        if 200 <= response.status < 300:
            self.reaches_tailgate = response.getheader(names.COLLECTOR_HEADER) is not None
            return answer
        raise SendError(
            f"HTTP {response.status}",
            retry=response.status in _RETRY_HTTP,
            wait_s=_seconds_until(response.getheader("retry-after", "")),
            advice=_NO_TOKEN if response.status in (401, 403) else None,
        )

    def close(self) -> None:
        self._connection.close()


def _seconds_until(retry_after: str) -> float:
    """The header is a number of seconds or a date."""
    try:
        date = parsedate_tz(retry_after)
        return max(mktime_tz(date) - time.time(), 0) if date else int(retry_after)
    except (ValueError, OverflowError):
        return 0
