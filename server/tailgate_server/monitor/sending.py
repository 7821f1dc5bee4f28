"""One attempt to send one message to one destination. No error or log holds a secret."""

import logging
import os
from contextlib import suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import httpx
import orjson

from tailgate_analysis.alerting import Alert, Message
from tailgate_budgets import TailgateError
from tailgate_budgets.alerts import is_web_address
from tailgate_budgets.model import Destination
from tailgate_server.monitor.payloads import PAYLOADS

_TIMEOUT_S = 10
_LONGEST_PAUSE_S = 3600
_ALERTMANAGER_PATH = "/api/v2/alerts"
_BAD_MESSAGE = (400, 413, 422)

# httpx logs each request's URL, and Slack's URL is its secret.
_is_sending = ContextVar("is_sending", default=False)
logging.getLogger("httpx").addFilter(lambda _: not _is_sending.get())


class NotDelivered(TailgateError):
    def __init__(self, reason: str, *, pause_s: float = 0, is_final: bool = False) -> None:
        super().__init__(reason)
        self.pause_s = pause_s
        self.is_final = is_final


def send(destination: Destination, message: Message) -> None:
    url, headers = credentials(destination)
    headers |= {"Content-Type": "application/json", "Idempotency-Key": message.id}
    body = orjson.dumps(PAYLOADS[destination.type](message), option=orjson.OPT_SERIALIZE_NUMPY)
    sending = _is_sending.set(True)
    try:
        # As a stream, so that a reply's body is never waited for.
        with httpx.stream(
            "POST", url, content=body, headers=headers, timeout=_TIMEOUT_S, follow_redirects=False
        ) as reply:
            _check(reply)
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        raise NotDelivered(
            f"it cannot be reached ({type(error).__name__}); check its address"
        ) from None
    finally:
        _is_sending.reset(sending)


def send_test_message(destination: Destination, dashboard_url: str | None = None) -> None:
    now = datetime.now(UTC)
    alert = Alert(
        key="test",
        kind="breach",
        action="tailgate-test",
        budget="p95",
        metric="duration",
        summary="This is a test of Tailgate's alerts; nothing is wrong.",
        simulated=True,
        started_at=now,
        fired_at=now,
    )
    send(destination, Message(time=now, alerts=[alert], url=dashboard_url))


def credentials(destination: Destination) -> tuple[str, dict[str, str]]:
    """Its URL and headers."""
    url = destination.url or _secret(str(destination.url_env))
    if not is_web_address(url):
        raise NotDelivered(f"{destination.url_env} holds no http or https address; correct it")
    if destination.type == "alertmanager":
        base, mark, query = url.partition("?")
        url = base.rstrip("/").removesuffix(_ALERTMANAGER_PATH) + _ALERTMANAGER_PATH + mark + query
    if destination.token_env is None:
        return url, {}
    token = _secret(destination.token_env)
    if not (token.isascii() and token.isprintable()):
        raise NotDelivered(f"{destination.token_env} is not one line of ASCII; correct it")
    return url, {"Authorization": f"Bearer {token.removeprefix('Bearer ')}"}


def _secret(variable: str) -> str:
    if value := os.environ.get(variable, "").strip():
        return value
    raise NotDelivered(f"the variable {variable} is not set; export it before starting tailgate")


def _check(reply: httpx.Response) -> None:
    if reply.is_success:
        return
    advice = "check its address and token" if reply.is_client_error else "check its health"
    if 300 <= reply.status_code < 400:
        advice = "redirects are not followed, so give the final address"
    raise NotDelivered(
        f"it answered {reply.status_code}; {advice}",
        pause_s=min(_retry_after_s(reply.headers.get("retry-after", "")), _LONGEST_PAUSE_S),
        is_final=reply.status_code in _BAD_MESSAGE,
    )


def _retry_after_s(header: str) -> float:
    with suppress(ValueError):
        return max(0, float(header))
    with suppress(ValueError, TypeError, OverflowError):
        return (parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds()
    return 0
