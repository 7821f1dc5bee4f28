"""Sign-in by OpenID Connect: the authorization code flow with PKCE, which Authlib carries out."""

import logging
from collections.abc import Mapping
from typing import Any

from itsdangerous import BadData, URLSafeTimedSerializer
from starlette.middleware.sessions import SessionMiddleware
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from tailgate_budgets import TailgateError
from tailgate_server.access import Access, Caller, Provider
from tailgate_server.http.sign_in_page import START, local_link, sign_in_page

CALLBACK = "/sign-in/callback"
LASTS_S = 12 * 3600  # for which groups are not asked for again

_TO_FINISH_S = 600
_LONGEST_NEXT = 1500  # a cookie holds 4 kB

log = logging.getLogger("tailgate")


class Oidc:
    """The cookie names the user's groups, so a change of their roles applies at once."""

    def __init__(self, access: Access, cookie: str) -> None:
        self._access, self.cookie = access, cookie
        self._known: tuple[Provider, Any] | None = None

    def caller(self, cookies: Mapping[str, str]) -> Caller | None:
        if not (provider := self._access.provider) or self.cookie not in cookies:
            return None
        try:
            name, groups = _signer(provider).loads(cookies[self.cookie], LASTS_S)
        except BadData:
            return None
        return Caller(name, provider.right_of(groups))

    def app(self) -> ASGIApp:
        """It answers `START` and `CALLBACK`."""
        if not (provider := self._access.provider):
            return sign_in_page(self._access, "/", "This server has no single sign-on.", 404)

        async def answer(scope: Scope, receive: Receive, send: Send) -> None:
            step = self._start if scope["path"] == START else self._finish
            request = Request(scope, receive)
            asked = request.query_params.get("next") or request.session.get("next", "/")
            try:
                response = await step(request, provider, asked)
            except Exception as error:  # the provider may be away, or answer anything
                problem = f"Single sign-on failed: {_cause(error)}. Try again."
                log.warning("%s", problem)
                response = sign_in_page(self._access, asked, problem)
            await response(scope, receive, send)

        return SessionMiddleware(
            answer,
            provider.client_secret,
            f"{self.cookie}-pending",
            _TO_FINISH_S,
            local_link(self._access, "/sign-in"),
            https_only=self._is_secure,
        )

    @property
    def _is_secure(self) -> bool:
        return (self._access.public_url or "").startswith("https:")

    def _client(self, provider: Provider) -> Any:
        from authlib.integrations.starlette_client import OAuth

        if not self._known or self._known[0] != provider:
            client = OAuth().register(
                "provider",
                client_id=provider.client_id,
                client_secret=provider.client_secret,
                server_metadata_url=f"{provider.issuer}/.well-known/openid-configuration",
                client_kwargs={"code_challenge_method": "S256", "timeout": 10},
            )
            self._known = provider, client
        return self._known[1]

    async def _start(self, request: Request, provider: Provider, asked: str) -> Response:
        client = self._client(provider)
        metadata = await client.load_server_metadata()
        if str(metadata.get("issuer")).rstrip("/") != provider.issuer:
            raise TailgateError(f"the provider calls itself {metadata.get('issuer')}; set `issuer`")
        # Some providers refuse a scope that they do not know.
        usual = ["groups"] if "groups" in metadata.get("scopes_supported", ()) else []
        scopes = dict.fromkeys(["openid", "profile", "email", *(provider.scopes or usual)])
        request.session.clear()
        request.session["next"] = asked if len(ascii(asked)) < _LONGEST_NEXT else "/"
        back = f"{self._access.public_url}{CALLBACK}"
        response: Response = await client.authorize_redirect(request, back, scope=" ".join(scopes))
        return response

    async def _finish(self, request: Request, provider: Provider, asked: str) -> Response:
        client = self._client(provider)
        if request.session.pop("next", None) is None:
            raise TailgateError("it was not begun in this browser, or took over ten minutes")
        token = await client.authorize_access_token(request)
        if not (claims := token.get("userinfo")):
            raise TailgateError("the provider sent no ID token")
        is_complete = _groups(claims, provider) and "email" in claims
        if not is_complete and client.server_metadata.get("userinfo_endpoint"):
            claims = {**await client.userinfo(token=token), **claims}
        name = str(claims.get("email") or claims.get("preferred_username") or claims["sub"])[:200]
        groups = sorted(set(_groups(claims, provider)).intersection(provider.groups))
        if not provider.right_of(groups):
            problem = (
                f"{name} is in no group that has a role here. Ask to join one. Groups are read "
                f"from the claim {provider.groups_claim}."
            )
            return sign_in_page(self._access, asked, problem, 403)
        response = RedirectResponse(local_link(self._access, asked), 303)
        response.set_cookie(
            self.cookie,
            _signer(provider).dumps([name, groups]),
            LASTS_S,
            path=self._access.prefix or "/",
            secure=self._is_secure,
            httponly=True,
        )
        return response


def _signer(provider: Provider) -> URLSafeTimedSerializer:
    """Every replica has the client's secret, so each accepts the others' cookies."""
    return URLSafeTimedSerializer(provider.client_secret, f"{provider.issuer} {provider.client_id}")


def _groups(claims: Mapping[str, Any], provider: Provider) -> list[str]:
    """The claim may be a path, such as `realm_access.roles`."""
    found: Any = claims
    name = provider.groups_claim
    for key in [name] if name in claims else name.split("."):
        found = found.get(key) if isinstance(found, Mapping) else None
    listed = found if isinstance(found, list) else [found]
    return [group for group in listed if isinstance(group, str)]


def _cause(error: Exception) -> str:
    """Anyone can put a description into a callback's address, so only its code is shown."""
    if code := getattr(error, "error", None):
        return f"{str(code).split()[0][:40]}, so check the client's id, secret and redirect address"
    if isinstance(error, TailgateError):
        return str(error)
    return f"the provider cannot be reached or understood ({type(error).__name__}); check `issuer`"
