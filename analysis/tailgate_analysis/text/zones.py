"""The time zone in which moments are typed and shown."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from tailgate_analysis.text.wording import nearest_name
from tailgate_budgets import TailgateError

ZONE_VARIABLE = "TAILGATE_TIMEZONE"

_for_programs = ContextVar("for_programs", default=False)


def typed_zone() -> tzinfo:
    return _named(os.environ.get(ZONE_VARIABLE, "").strip())


def shown_zone() -> tzinfo:
    return UTC if _for_programs.get() else typed_zone()


@contextmanager
def in_utc() -> Iterator[None]:
    """For sentences that go into JSON, SQL or the store. It holds in this thread only."""
    token = _for_programs.set(True)
    try:
        yield
    finally:
        _for_programs.reset(token)


@cache
def _named(name: str) -> tzinfo:
    if name.upper() in ("", "UTC"):
        return UTC
    known = {each.lower(): each for each in sorted(available_timezones())}
    if found := known.get(name.lower().replace(" ", "_")):
        return ZoneInfo(found)
    nearest = nearest_name(name[:60], known.values()) or "Europe/Berlin"
    raise TailgateError(f"{name[:60]!r} is no time zone; write one such as {nearest}")
