"""The dashboard's sign-in: a form in place of the page that was asked for, and a cookie."""

import hmac
import time
from urllib.parse import parse_qs

from starlette.requests import HTTPConnection, Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Scope

from tailgate_server.access import NOBODY, Access, Caller
from tailgate_server.http import oidc
from tailgate_server.http.bodies import bounded_body
from tailgate_server.http.sign_in_page import local_link, sign_in_page

_SIGN_OUT = "/sign-out"
OWN_PATHS = (_SIGN_OUT, oidc.START, oidc.CALLBACK)

_LASTS_S = 30 * 86_400
_MAX_FORM_BYTES = 8192


class SignIn:
    """Browsers send a cookie to every port of a host, so it holds a signed date, not the token."""

    def __init__(self, access: Access, port: int) -> None:
        self._access, self._cookie = access, f"tailgate-{port}"
        self._oidc = oidc.Oidc(access, f"{self._cookie}-user")

    def caller(self, scope: Scope) -> Caller:
        cookies = HTTPConnection(scope).cookies
        offered = cookies.get(self._cookie, "")
        until = offered.partition(".")[0]
        for token, caller in self._access.tokens().items() if offered else ():
            is_its = hmac.compare_digest(offered.encode(), signed(token, until).encode())
            if is_its and caller.right and int(until) > time.time():
                return caller
        return self._oidc.caller(cookies) or NOBODY

    async def answer(self, request: Request) -> ASGIApp:
        access, path = self._access, request.scope["path"]
        if path == _SIGN_OUT:
            return self._signed_out(request)
        if path in OWN_PATHS:
            return self._oidc.app()
        query = request.scope["query_string"]
        asked = (request.scope["raw_path"] + (b"?" + query if query else b"")).decode("latin-1")
        if request.method != "POST":
            return sign_in_page(access, asked)
        token = await _offered_token(request)
        if token not in access.tokens() or not access.caller(f"Bearer {token}".encode()).right:
            return sign_in_page(access, asked, "That token does not open the dashboard.")
        response = RedirectResponse(local_link(access, asked), 303)
        response.set_cookie(
            self._cookie,
            signed(token, str(int(time.time()) + _LASTS_S)),
            max_age=_LASTS_S,
            path=access.prefix or "/",
            secure=request.headers.get("origin", request.scope["scheme"]).startswith("https"),
            httponly=True,
            samesite="lax",  # so that the link in an alert opens signed in
        )
        return response

    def _signed_out(self, request: Request) -> Response:
        response = RedirectResponse(local_link(self._access, "/"), 303)
        if request.headers.get("sec-fetch-site") != "cross-site":
            for name in (self._cookie, self._oidc.cookie):
                for path in {"/", self._access.prefix or "/"}:
                    response.delete_cookie(name, path)
        return response


def signed(token: str, until: str) -> str:
    return f"{until}.{hmac.digest(token.encode(), f'dashboard {until}'.encode(), 'sha256').hex()}"


async def _offered_token(request: Request) -> str:
    body = await bounded_body(request, _MAX_FORM_BYTES) or b""
    return parse_qs(body.decode("latin-1")).get("token", [""])[0].strip()
