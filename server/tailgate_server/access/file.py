"""The access file: named tokens, and an OpenID Connect provider. No error quotes a value."""

import logging
import re
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from tailgate_budgets import TailgateError
from tailgate_budgets.alerts import read_url
from tailgate_budgets.syntax import read_file
from tailgate_budgets.values import BadEntry, Entry
from tailgate_server.access.rights import (
    MAKE_ONE,
    MIN_PUBLIC_TOKEN_LENGTH,
    Caller,
    Right,
    is_loopback,
)

MOST_TOKENS = 200

_READ_EVERY_S = _WRITTEN_WITHIN_S = 1.0
_PLACEHOLDER = re.compile(r"\$\{.*\}|\{\{.*\}\}|<.*>|\$?[A-Z]+(_[A-Z]+)+")
_ROLES = {right.name.lower(): right for right in Right if right}
_TOKEN_EXAMPLE = '[tokens.NAME], and under it role = "ingest" and token = "..."'
_PROVIDER_EXAMPLE = "[oidc], and under it issuer, client_id, client_secret and viewer = [GROUPS]"

log = logging.getLogger("tailgate")


@dataclass(frozen=True)
class Provider:
    issuer: str
    client_id: str
    client_secret: str = field(repr=False)
    groups: Mapping[str, Right]  # `*` is everyone who can sign in
    groups_claim: str = "groups"
    scopes: tuple[str, ...] = ()

    def right_of(self, groups: Iterable[str]) -> Right:
        return max(self.groups.get(group, Right.NONE) for group in (*groups, "*"))


class AccessFile:
    """Follows its edits. One that is broken at the start raises; later, the last good one holds."""

    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().absolute()
        self._tokens, self._provider = _read(self.path)
        if not (self._tokens or self._provider):
            raise TailgateError(f"{path} lets nobody in; write {_TOKEN_EXAMPLE}")
        self._read_at, self._error = time.monotonic(), ""

    @property
    def tokens(self) -> Mapping[str, Caller]:
        self._follow()
        return self._tokens

    @property
    def provider(self) -> Provider | None:
        self._follow()
        return self._provider

    def _follow(self) -> None:
        if time.monotonic() < self._read_at + _READ_EVERY_S:
            return
        self._read_at = time.monotonic()
        with suppress(OSError):
            stat = self.path.stat()
            if not stat.st_size and abs(time.time() - stat.st_mtime) < _WRITTEN_WITHIN_S:
                return  # an editor has begun to write it
        try:
            (self._tokens, self._provider), self._error = _read(self.path), ""
        except TailgateError as error:
            if str(error) != self._error:
                log.warning("%s (the last good access file stays in force)", error)
            self._error = str(error)


def _read(path: Path) -> tuple[dict[str, Caller], Provider | None]:
    try:
        found = _keys(Entry(read_file(path, "access")), _TOKEN_EXAMPLE, (), ("tokens", "oidc"))
        tokens = _tokens(found["tokens"]) if "tokens" in found else {}
        return tokens, _provider(found["oidc"]) if "oidc" in found else None
    except BadEntry as error:
        raise TailgateError(f"{path}: {error}") from None
    except TailgateError as error:
        if (at := re.match(r".*?, line \d+(?=: (?!not UTF-8))", str(error))) is None:
            raise
        raise TailgateError(
            f'{at[0]}: not TOML; write each key once, as key = "value" in straight quotes'
        ) from None


def _keys(
    table: Entry, example: str, needed: Iterable[str], optional: Iterable[str] = ()
) -> dict[str, Entry]:
    found, known = {entry.name: entry for entry in table.settings(example)}, [*needed, *optional]
    for entry in found.values():
        if entry.name not in known:
            raise entry.unknown(known)
    for name in needed:
        if name not in found:
            raise table.error(f"lacks {name}; write {example}")
    return found


def _secret(entry: Entry, advice: str) -> str:
    secret = entry.text().strip()
    if not re.fullmatch(f"[!-~]{{{MIN_PUBLIC_TOKEN_LENGTH},1000}}", secret):
        raise entry.error(
            f"needs {MIN_PUBLIC_TOKEN_LENGTH} or more ASCII characters without spaces, {advice}"
        )
    if _PLACEHOLDER.fullmatch(secret):
        raise entry.error("is a placeholder, and nothing fills it in; write the value itself")
    return secret


def _tokens(table: Entry) -> dict[str, Caller]:
    tokens: dict[str, Caller] = {}
    for entry in table.table(_TOKEN_EXAMPLE):
        found = _keys(entry, _TOKEN_EXAMPLE, ("role", "token"))
        role, token = found["role"].text().strip().lower(), _secret(found["token"], MAKE_ONE)
        if role not in ("ingest", *_ROLES):
            raise found["role"].error("is no role; write ingest, viewer, sql or editor")
        if token in tokens:
            raise entry.error(f"has the same token as {tokens[token].name}; give each its own")
        tokens[token] = Caller(entry.key, _ROLES.get(role, Right.NONE), role == "ingest")
    if len(tokens) > MOST_TOKENS:
        raise table.error(f"there are over {MOST_TOKENS}; remove those that are no longer used")
    return tokens


def _provider(table: Entry) -> Provider:
    needed, optional = ("issuer", "client_id", "client_secret"), ("groups_claim", "scopes")
    found = _keys(table, _PROVIDER_EXAMPLE, needed, (*optional, *_ROLES))
    issuer = read_url(found["issuer"]).removesuffix("/.well-known/openid-configuration")
    if not (issuer.lower().startswith("https:") or is_loopback(urlsplit(issuer).hostname or "")):
        raise found["issuer"].error("would send the secret in the clear; use its https:// address")
    groups = {
        group: right
        for role, right in _ROLES.items()
        if role in found and found[role].value != []
        for group in found[role].texts(f'{role} = ["a group"]')
    }
    if not groups:
        raise table.error('gives no group a role; write viewer = ["a group"], or "*" for everyone')
    scopes = found["scopes"].texts('scopes = ["groups"]') if "scopes" in found else ()
    return Provider(
        issuer.rstrip("/"),
        found["client_id"].text().strip(),
        _secret(found["client_secret"], "as it also signs cookies; have the provider make one"),
        groups,
        found["groups_claim"].text().strip() if "groups_claim" in found else "groups",
        tuple(" ".join(scopes).split()),
    )
