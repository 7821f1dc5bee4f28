"""The object store under a lake: S3 or a folder."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import Any
from uuid import uuid4

import obstore
from deltalake.exceptions import DeltaError
from obstore.exceptions import AlreadyExistsError, BaseError, NotSupportedError
from obstore.store import LocalStore, S3Store

from tailgate_budgets import TailgateError
from tailgate_collector.pipeline.journal import sync_path

PROBES = "probes"

_TIMEOUT_S, _CONNECT_S, _RETRIES = 30, 3, 2
_OTHER_CREDENTIALS = (
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
)
_NO_METADATA = "AWS_EC2_METADATA_DISABLED"


class LakeError(TailgateError):
    """The object store did not do what it was asked. It may the next time."""


class Missing(LakeError):
    pass


class _File:
    """Arrow needs `closed` to be no method."""

    closed = False

    def __init__(self, reader: Any) -> None:
        self.read, self.seek, self.tell = reader.read, reader.seek, reader.tell


class Objects:
    def __init__(self, url: str) -> None:
        self.url = url
        self.folder = None if url.startswith("s3://") else Path(url)
        self.options = {} if self.folder else _s3_options()  # for delta-rs

    @property
    def _store(self) -> S3Store | LocalStore:
        return _connected(self.url)

    @contextmanager
    def errors(self, doing: str) -> Iterator[None]:
        try:
            yield
        except (BaseError, DeltaError, OSError) as error:
            kind = Missing if isinstance(error, FileNotFoundError) else LakeError
            raise kind(
                f"cannot {doing} the lake {self.url}: {_cause(error)}; {self._advice}"
            ) from error

    @property
    def _advice(self) -> str:
        if self.folder:
            return "check the folder, its permissions and its disk"
        return "check that the bucket exists, and AWS_ENDPOINT_URL and the keys"

    def put(self, name: str, data: Any) -> None:
        with self.errors("write to"):
            obstore.put(self._store, name, data, use_multipart=False)
            self.sync(name)

    def sync(self, name: str) -> None:
        """A folder has an object for good only once the disk has it."""
        if self.folder:
            with suppress(FileNotFoundError):  # it has been used and deleted already
                sync_path(self.folder / name)
            sync_path((self.folder / name).parent)

    def get(self, name: str) -> memoryview:
        with self.errors("read"):
            return memoryview(obstore.get(self._store, name).bytes())

    def open(self, name: str, size: int) -> Any:
        """As a file, of which only what is read is fetched."""
        return _File(obstore.open_reader(self._store, name, buffer_size=65_536, size=size))

    def names(self, folder: str) -> list[str]:
        with self.errors("list"):
            return sorted(each["path"] for each in obstore.list(self._store, folder).collect())

    def top_level(self) -> set[str]:
        if self.folder and not self.folder.exists():
            return set()
        with self.errors("list"):
            found = obstore.list_with_delimiter(self._store)
        return {*found["common_prefixes"], *(each["path"] for each in found["objects"])}

    def delete(self, names: Sequence[str]) -> None:
        with self.errors("delete from"):
            # A folder stops at the first that is gone already.
            for some in ([name] for name in names) if self.folder else filter(None, [names]):
                with suppress(FileNotFoundError):
                    obstore.delete(self._store, some)

    def check_conditional_puts(self) -> None:
        """Without them, two writers could each make the same version of a table."""
        name = f"{PROBES}/{uuid4().hex}"
        with self.errors("write to"):
            if self.folder:
                self.folder.mkdir(parents=True, exist_ok=True)
            obstore.put(self._store, name, b"first")
            try:
                obstore.put(self._store, name, b"second", mode="create")
            except AlreadyExistsError:
                return
            except (NotSupportedError, NotImplementedError, BaseError) as error:
                if not re.search(r"(?i)not ?(implemented|supported)|\b(400|501)\b", str(error)):
                    raise
            finally:
                with suppress(LakeError):
                    self.delete([name])
        raise TailgateError(
            f"the object store of {self.url} has no conditional puts (If-None-Match), without "
            "which two writers could overwrite each other's commits; upgrade it, or use another"
        )


@cache
def objects_at(url: str) -> Objects:
    return Objects(url)


@cache
def _connected(url: str) -> S3Store | LocalStore:
    if not url.startswith("s3://"):
        return LocalStore(url)
    options = _s3_options()
    return S3Store.from_url(
        url,
        region=options["aws_region"],
        client_options={
            "allow_http": options["allow_http"] == "true",
            "timeout": options["timeout"],
            "connect_timeout": options["connect_timeout"],
        },
        retry_config={"max_retries": _RETRIES, "retry_timeout": timedelta(seconds=_TIMEOUT_S)},
    )


def _s3_options() -> dict[str, str]:
    """Each process takes its keys from its own environment, so none travels through Dask."""
    given = os.environ.get
    has_keys = given("AWS_ACCESS_KEY_ID") and given("AWS_SECRET_ACCESS_KEY")
    asks_instance = os.environ.setdefault(_NO_METADATA, "true").lower() == "false"
    if not (has_keys or asks_instance or any(map(given, _OTHER_CREDENTIALS))):
        raise TailgateError(
            "S3 needs credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or "
            f"{_NO_METADATA}=false to ask this EC2 instance for its role"
        )
    is_plain = given("AWS_ENDPOINT_URL", "").startswith("http://")
    return {
        "aws_region": given("AWS_REGION") or given("AWS_DEFAULT_REGION") or "us-east-1",
        "allow_http": str(is_plain).lower(),
        "conditional_put": "etag",
        "timeout": f"{_TIMEOUT_S}s",
        "connect_timeout": f"{_CONNECT_S}s",
        "max_retries": str(_RETRIES),
    }


def _cause(error: Exception) -> str:
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error)).split("Debug source")[0]
    if found := re.search(r"<Message>(.*?)</Message>", text):
        return found[1].rstrip(".")
    if "error sending request" in text:
        return "its server does not answer"
    return " ".join(text.split())[:300]
