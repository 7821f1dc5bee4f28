"""What one server allows."""

import secrets
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from tailgate_budgets import TailgateError
from tailgate_server.access.file import AccessFile, Provider
from tailgate_server.access.rights import (
    MAKE_ONE,
    MIN_PUBLIC_TOKEN_LENGTH,
    NOBODY,
    Caller,
    Right,
    is_loopback,
)

_ANYONE = Caller(None, Right.SQL, may_send=True)


@dataclass(frozen=True)
class Tls:
    certificate: Path
    key: Path


@dataclass(frozen=True)
class Access:
    token: str | None = field(default=None, repr=False)
    ingest_token: str | None = field(default=None, repr=False)
    allowed_hosts: tuple[str, ...] = ()
    cors_origins: tuple[str, ...] = ()
    tls: Tls | None = None
    edit_token: str | None = field(default=None, repr=False)
    # Goes in the note beside the store, so only those who can read the store have it.
    owner_token: str = field(default_factory=lambda: secrets.token_urlsafe(32), repr=False)
    file: AccessFile | None = None
    public_url: str | None = None  # without a slash at its end

    @property
    def is_open(self) -> bool:
        return self.token is None and self.file is None

    @property
    def prefix(self) -> str:
        return urlsplit(self.public_url or "").path

    @property
    def provider(self) -> Provider | None:
        return self.file.provider if self.file and self.public_url else None

    def tokens(self) -> dict[str, Caller]:
        """Those that people are given."""
        own = {
            self.token: Caller("TAILGATE_TOKEN", Right.SQL, may_send=True),
            self.ingest_token: Caller("TAILGATE_INGEST_TOKEN", Right.NONE, may_send=True),
        }
        return {**(self.file.tokens if self.file else {}), **{t: c for t, c in own.items() if t}}

    def caller(self, authorization: bytes) -> Caller:
        if self.is_open:
            return _ANYONE
        scheme, _, offered = authorization.partition(b" ")
        known = self.tokens() | {self.owner_token: _ANYONE} if scheme.lower() == b"bearer" else {}
        for token, caller in known.items():
            if secrets.compare_digest(offered.strip(), token.encode()):
                return caller
        return NOBODY

    def may_edit(self, host: str, offered: str) -> bool:
        """Whether a reader who is no editor may save budgets. `host` is what is listened on."""
        if self.edit_token:
            return secrets.compare_digest(offered.strip().encode(), self.edit_token.encode())
        # A proxy can rewrite any header, so no request is taken to have bypassed it.
        return is_loopback(host) and not self.allowed_hosts and not self.file

    def check_fit_for(self, host: str) -> None:
        tokens = {"TAILGATE_TOKEN": self.token, "TAILGATE_INGEST_TOKEN": self.ingest_token}
        if self.is_open:
            tokens["TAILGATE_TOKEN"] = ""
        for name, token in () if is_loopback(host) else tokens.items():
            if token is not None and len(token) < MIN_PUBLIC_TOKEN_LENGTH:
                raise TailgateError(
                    f"listening on {host or 'every address'} needs a token; set {name} to "
                    f"{MIN_PUBLIC_TOKEN_LENGTH} or more characters, {MAKE_ONE}"
                )
