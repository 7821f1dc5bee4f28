"""Reads the options of `serve` that say who may do what, before anything listens."""

import os
import re
import ssl
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from tailgate_budgets import TailgateError
from tailgate_server.access.file import AccessFile
from tailgate_server.access.policy import Access, Tls
from tailgate_server.access.rights import MAKE_ONE, MIN_PUBLIC_TOKEN_LENGTH

_NAME = r"([a-z0-9_.-]+|\[[0-9a-f:.]+\])(:\d+)?"


def configured(
    hosts: Sequence[str],
    origins: Sequence[str],
    certificate: Path | None,
    key: Path | None,
    file: Path | None = None,
    public_url: str | None = None,
) -> Access:
    """From the options of `serve`, and the tokens in the environment."""
    token, ingest_token = _token("TAILGATE_TOKEN"), _token("TAILGATE_INGEST_TOKEN")
    if ingest_token and (token == ingest_token or not (token or file)):
        raise TailgateError(
            "whoever has TAILGATE_INGEST_TOKEN could also read; set TAILGATE_TOKEN to another "
            f"value, {MAKE_ONE}"
        )
    edit_token = _token("TAILGATE_EDIT_TOKEN")
    if edit_token and (
        edit_token in (token, ingest_token) or len(edit_token) < MIN_PUBLIC_TOKEN_LENGTH
    ):
        raise TailgateError(
            f"TAILGATE_EDIT_TOKEN must differ from the other tokens, and have "
            f"{MIN_PUBLIC_TOKEN_LENGTH} or more characters, {MAKE_ONE}"
        )
    named = AccessFile(file) if file else None
    if public_url := public_url and _public_url(public_url):
        hosts = [*hosts, public_url.split("/")[2]]
    return Access(
        token,
        ingest_token,
        _written(hosts, _NAME, "--allow-host", "tailgate.example.com"),
        _written(origins, f"https?://{_NAME}", "--cors-origin", "https://app.example.com"),
        _tls(certificate, key),
        edit_token,
        file=named,
        public_url=public_url or None,
    )


def _public_url(typed: str) -> str:
    origin = "/".join(typed.strip().split("/")[:3])
    prefix = typed.strip().removeprefix(origin) + "/"
    example = "https://tools.example.com/tailgate"
    if not re.fullmatch(r"(/[\w~-][\w.~-]*)*/+", prefix, re.ASCII):
        raise TailgateError(f"--public-url cannot be {typed!r}; write one like {example}")
    (origin,) = _written([origin], f"https?://{_NAME}", "--public-url", example)
    return origin + prefix.rstrip("/")


def _token(variable: str) -> str | None:
    token = os.environ.get(variable, "").strip()
    if not re.fullmatch("[!-~]*", token):
        raise TailgateError(f"{variable} must be ASCII without spaces, {MAKE_ONE}")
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
