"""Moments as people type and read them. All are UTC unless they name a zone."""

import re
from datetime import UTC, datetime, timedelta
from typing import SupportsInt

from tailgate.durations import format_ms, parse_ms
from tailgate_budgets import TailgateError

Moment = str | datetime | None


def parse_moment(typed: str | datetime, now: datetime) -> datetime | None:
    """`2h` is two hours ago; `all` is None."""
    if isinstance(typed, datetime):
        return typed.astimezone(UTC) if typed.tzinfo else typed.replace(tzinfo=UTC)
    text = typed.strip().lower()
    if text in ("all", "now"):
        return now if text == "now" else None
    try:
        if re.match(r"\d{4}-\d\d-\d\d", text):
            return parse_moment(datetime.fromisoformat(text.upper().removesuffix(" UTC")), now)
        return now - timedelta(milliseconds=parse_ms(text.removeprefix("-").removesuffix("ago")))
    except (ValueError, OverflowError):
        raise TailgateError(
            f"{typed!r} is not a time; write an age such as 2h, a date such as 2026-01-31 or "
            "2026-01-31T14:05, or all"
        ) from None


def show_moment(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def show_range(first: datetime, last: datetime) -> str:
    clock = "%H:%M:%S" if last - first < timedelta(minutes=10) else "%H:%M"
    day = "" if first.date() == last.date() else "%Y-%m-%d "
    return f"{first:%Y-%m-%d {clock}} to {last:{day}{clock}} UTC"


def show_age(age: timedelta) -> str:
    if age > timedelta(days=730):
        return f"{age.days / 365.25:.0f} years"
    if age > timedelta(days=2):
        return f"{age.days} days"
    return format_ms(age.total_seconds() * 1000)


def moment_at(epoch_us: SupportsInt) -> datetime:
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=int(epoch_us))


def epoch_us(moment: datetime) -> int:
    return (moment - moment_at(0)) // timedelta(microseconds=1)
