"""The dashboard's sign-in: a form in place of the page that was asked for, and a cookie."""

import hmac
import time
from urllib.parse import parse_qs

from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import Scope

from tailgate_server.http.bodies import bounded_body

_LASTS_S = 30 * 86_400
_MAX_FORM_BYTES = 8192
_WRONG = '<p role="alert">That token does not open the dashboard.</p>'
_FORM = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Sign in · Tailgate</title>
<style>
  :root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif }
  form { display: grid; gap: .75rem; max-width: 22rem; margin: 20vh auto 0; padding: 1rem }
  h1, p { margin: 0 }
  input, button { font: inherit; padding: .5rem; border: 1px solid #8888; border-radius: 6px }
  button { color: #fff; background: #2f5fd0; cursor: pointer }
  [role=alert] { color: light-dark(#b3261e, #ff8a80) }
</style>
<form method="post">
  <h1>Tailgate</h1>
  <label for="token">Token (the server's <code>TAILGATE_TOKEN</code>)</label>
  <input id="token" name="token" type="password" autocomplete="current-password" required autofocus>
  <!--problem-->
  <button>Sign in</button>
</form>
</html>
"""


class SignIn:
    """Browsers send a cookie to every port of a host, so it holds a signed date, not the token."""

    def __init__(self, token: str, port: int) -> None:
        self._token = token.encode()
        self._cookie = f"tailgate-{port}"

    def knows(self, scope: Scope) -> bool:
        offered = HTTPConnection(scope).cookies.get(self._cookie, "")
        until = offered.partition(".")[0]
        is_ours = hmac.compare_digest(offered.encode(), self._signed(until).encode())
        return is_ours and int(until) > time.time()

    async def answer(self, request: Request) -> Response:
        if request.method != "POST":
            return _form()
        if not hmac.compare_digest(await _offered_token(request), self._token):
            return _form(_WRONG)
        # With two slashes the browser would leave for another host.
        path, query = request.scope["raw_path"].lstrip(b"/\\"), request.scope["query_string"]
        link = b"/" + path + (b"?" + query if query else b"")
        response = RedirectResponse(link.decode("latin-1"), 303)
        response.set_cookie(
            self._cookie,
            self._signed(str(int(time.time()) + _LASTS_S)),
            max_age=_LASTS_S,
            secure=request.headers.get("origin", request.scope["scheme"]).startswith("https"),
            httponly=True,
            samesite="lax",  # so that the link in an alert opens signed in
        )
        return response

    def _signed(self, until: str) -> str:
        return f"{until}.{hmac.digest(self._token, f'dashboard {until}'.encode(), 'sha256').hex()}"


async def _offered_token(request: Request) -> bytes:
    body = await bounded_body(request, _MAX_FORM_BYTES) or b""
    return parse_qs(body.decode("latin-1")).get("token", [""])[0].strip().encode()


def _form(problem: str = "") -> Response:
    headers = {"WWW-Authenticate": "Bearer", "Cache-Control": "no-store"}
    return HTMLResponse(_FORM.replace("<!--problem-->", problem), 401, headers)
