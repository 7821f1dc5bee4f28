"""The page that asks a browser to sign in."""

from html import escape
from urllib.parse import urlencode

from starlette.responses import HTMLResponse, Response

from tailgate_server.access import Access

START = "/sign-in/start"

_OPENING = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Sign in · Tailgate</title>
<style>
  :root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif }
  form { display: grid; gap: .75rem; max-width: 22rem; margin: 20vh auto 0; padding: 1rem }
  h1, p { margin: 0; overflow-wrap: anywhere }
  input, button, a { font: inherit; padding: .5rem; border: 1px solid #8888; border-radius: 6px }
  button, a { color: #fff; background: #2f5fd0; cursor: pointer; text-align: center }
  a { text-decoration: none }
  a ~ button { color: inherit; background: none }
  [role=alert] { color: light-dark(#b3261e, #ff8a80) }
</style>
"""
_TOKEN = """
<label for="token">Token</label>
<input id="token" name="token" type="password" autocomplete="current-password" required {focus}>
<button>Sign in</button>
"""


def local_link(access: Access, path: str) -> str:
    """With two slashes, or a tab between them, the browser would leave for another host."""
    return access.prefix + "/" + "".join(filter(str.isprintable, path)).lstrip("/\\ ")


def sign_in_page(access: Access, asked: str, problem: str = "", status: int = 401) -> Response:
    """`asked` is the path and query to return to."""
    parts = [f'<form method="post" action="{escape(local_link(access, asked))}"><h1>Tailgate</h1>']
    if problem:
        parts.append(f'<p role="alert">{escape(problem)}</p>')
    if access.provider:
        href = local_link(access, f"{START}?{urlencode({'next': asked})}")
        parts.append(f'<a href="{escape(href)}" autofocus>Use single sign-on</a>')
    if not access.provider or any(caller.right for caller in access.tokens().values()):
        parts.append(_TOKEN.format(focus="" if access.provider else "autofocus"))
    headers = {"WWW-Authenticate": "Bearer", "Cache-Control": "no-store"}
    return HTMLResponse(f"{_OPENING}{''.join(parts)}</form></html>", status, headers)
