"""Who may do what: tokens, host names, origins and TLS, all checked before anything listens."""

import ipaddress
import os
import re
import secrets
import ssl
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import NoReturn

from tailgate_budgets import TailgateError

MIN_PUBLIC_TOKEN_LENGTH = 16

_NAME = r"([a-z0-9_.-]+|\[[0-9a-f:.]+\])(:\d+)?"
_MAKE_ONE = "such as the output of `openssl rand -hex 24`"


class Right(IntEnum):
    """Each includes those before it."""

    NONE = 0
    INGEST = 1
    READ = 2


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

    def right_of(self, authorization: bytes) -> Right:
        if self.token is None:
            return Right.READ
        scheme, _, offered = authorization.partition(b" ")
        if scheme.lower() != b"bearer":
            return Right.NONE
        for token, right in (
            (self.ingest_token, Right.INGEST),
            (self.token, Right.READ),
            (self.owner_token, Right.READ),
        ):
            if token and secrets.compare_digest(offered.strip(), token.encode()):
                return right
        return Right.NONE

    def is_token(self, offered: bytes) -> bool:
        return self.right_of(b"Bearer " + offered) is not Right.NONE

    def may_edit(self, host: str, offered: str) -> bool:
        """Whether a reader may save the budgets file. `host` is the address that is listened on."""
        if self.edit_token:
            return secrets.compare_digest(offered.strip().encode(), self.edit_token.encode())
        # A proxy can rewrite any header, so no request is taken to have bypassed it.
        return is_loopback(host) and not self.allowed_hosts

    def check_fit_for(self, host: str) -> None:
        if is_loopback(host):
            return
        tokens = [self.token or "", *filter(None, [self.ingest_token])]
        if min(map(len, tokens)) < MIN_PUBLIC_TOKEN_LENGTH:
            name = (
                "TAILGATE_TOKEN" if min(tokens, key=len) is tokens[0] else "TAILGATE_INGEST_TOKEN"
            )
            raise TailgateError(
                f"listening on {host or 'every address'} needs a token; set {name} to "
                f"{MIN_PUBLIC_TOKEN_LENGTH} or more characters, {_MAKE_ONE}"
            )


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def configured(
    hosts: Sequence[str], origins: Sequence[str], certificate: Path | None, key: Path | None
) -> Access:
    """From the options of `serve`, and the tokens in the environment."""
    token, ingest_token = _token("TAILGATE_TOKEN"), _token("TAILGATE_INGEST_TOKEN")
    if ingest_token and token in (None, ingest_token):
        raise TailgateError(
            "whoever has TAILGATE_INGEST_TOKEN could also read; set TAILGATE_TOKEN to another "
            f"value, {_MAKE_ONE}"
        )
    edit_token = _token("TAILGATE_EDIT_TOKEN")
    if edit_token and (
        edit_token in (token, ingest_token) or len(edit_token) < MIN_PUBLIC_TOKEN_LENGTH
    ):
        raise TailgateError(
            f"TAILGATE_EDIT_TOKEN must differ from the other tokens, and have "
            f"{MIN_PUBLIC_TOKEN_LENGTH} or more characters, {_MAKE_ONE}"
        )
    return Access(
        token,
        ingest_token,
        _written(hosts, _NAME, "--allow-host", "tailgate.example.com"),
        _written(origins, f"https?://{_NAME}", "--cors-origin", "https://app.example.com"),
        _tls(certificate, key),
        edit_token,
    )


def _token(variable: str) -> str | None:
    token = os.environ.get(variable, "").strip()
    if not re.fullmatch("[!-~]*", token):
        raise TailgateError(f"{variable} must be ASCII without spaces, {_MAKE_ONE}")
    return token or None


def _written(values: Sequence[str], pattern: str, option: str, example: str) -> tuple[str, ...]:
    """As browsers send them: in lower case, and without a default port."""
    cleaned = [value.strip().lower().rstrip("/") for value in values]
    for value in cleaned:
        if not re.fullmatch(pattern, value):
            raise TailgateError(f"{option} cannot be {value!r}; write one like {example}")
    return tuple(re.sub(r"^(http://.*):80$|^(https://.*):443$", r"\1\2", one) for one in cleaned)


def _tls(certificate: Path | None, key: Path | None) -> Tls | None:
    if certificate is None and key is None:
        return None
    if certificate is None or key is None:
        raise TailgateError("TLS needs both --tls-cert and --tls-key; give the other too")
    tls = Tls(certificate.expanduser().resolve(), key.expanduser().resolve())
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(tls.certificate, tls.key, _locked)
    except OSError as error:
        cause = "they are no PEM pair" if isinstance(error, ssl.SSLError) else error.strerror
        raise TailgateError(
            f"cannot use {certificate} and {key}: {cause}; check --tls-cert and --tls-key"
        ) from None
    return tls


def _locked() -> NoReturn:
    raise TailgateError("the key has a passphrase; give --tls-key one without")
