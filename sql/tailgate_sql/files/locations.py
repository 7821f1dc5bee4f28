"""Where the data is: in a store's file, or in a lake."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path

from tailgate_budgets import TailgateError

DEFAULT_STORE = "tailgate.duckdb"
SERVING_SUFFIX = ".serving"


@dataclass(frozen=True)
class LakeUrl:
    url: str  # `s3://bucket/prefix`, or a folder's absolute path

    @classmethod
    def parse(cls, typed: str | Path) -> "LakeUrl":
        text = str(typed).strip()
        scheme, is_url, rest = text.partition("://")
        if not is_url or scheme.lower() == "file":
            if not (folder := rest if is_url else text):
                raise TailgateError("the lake has no name; give a folder, or s3://bucket/prefix")
            return cls(str(Path(folder).expanduser().resolve()))
        if "@" in rest.partition("/")[0]:  # not quoted, as it may hold a secret
            raise TailgateError("a lake's URL takes no keys; set AWS_ACCESS_KEY_ID and its secret")
        if scheme.lower() not in ("s3", "s3a") or not rest.partition("/")[0]:
            raise TailgateError(
                f"{text!r} is no lake; give a folder, or s3://bucket/prefix with any other "
                "server's address in AWS_ENDPOINT_URL"
            )
        return cls(f"s3://{rest.rstrip('/')}")

    def __str__(self) -> str:
        return self.url


Location = Path | LakeUrl


def store_path(path: Path | str | None) -> Path:
    found = Path(path or os.environ.get("TAILGATE_DB") or DEFAULT_STORE).expanduser()
    if found.suffix == SERVING_SUFFIX:
        raise TailgateError(f"{found} holds only part of a lake; name the lake with --lake")
    if str(found).startswith("s3:"):
        raise TailgateError("a store is a file; name a lake with --lake")
    return found


def location(given: Location | str | None) -> Location:
    if isinstance(given, LakeUrl):
        return given
    if given or not (lake := os.environ.get("TAILGATE_LAKE")):
        return store_path(given)
    if os.environ.get("TAILGATE_DB"):
        raise TailgateError("both TAILGATE_DB and TAILGATE_LAKE are set; unset one")
    return LakeUrl.parse(lake)


def as_option(place: Location) -> str:
    return f"--{'lake' if isinstance(place, LakeUrl) else 'db'} {shlex.quote(str(place))}"
