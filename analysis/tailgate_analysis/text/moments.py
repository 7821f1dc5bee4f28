"""Moments as people type and read them. One that names no zone is in the configured one."""

import re
from datetime import UTC, datetime, timedelta
from typing import SupportsInt

from tailgate.durations import format_ms, parse_ms
from tailgate_analysis.text.zones import shown_zone, typed_zone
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
            written = datetime.fromisoformat(text.upper().removesuffix(" UTC"))
            has_zone = written.tzinfo or text.endswith(" utc")
            return parse_moment(written if has_zone else _by_the_clock(written), now)
        return now - timedelta(milliseconds=parse_ms(text.removeprefix("-").removesuffix("ago")))
    except (ValueError, OverflowError):
        raise TailgateError(
            f"{typed!r} is not a time; write an age such as 2h, a date such as 2026-01-31 or "
            "2026-01-31T14:05, or all"
        ) from None


def _by_the_clock(written: datetime) -> datetime:
    moment = written.replace(tzinfo=typed_zone())
    if moment.utcoffset() != moment.replace(fold=1).utcoffset():
        raise TailgateError(
            f"the clocks changed at {written:%F %R} in {moment.tzinfo}, so that time is ambiguous; "
            f"add an offset, as in {moment.isoformat(timespec='minutes')}"
        )
    return moment


def as_typed(moment: datetime) -> str:
    """With its offset, so that it means the same under any setting."""
    return local(moment).isoformat().replace("+00:00", "Z")


def local(moment: datetime) -> datetime:
    return moment.astimezone(shown_zone())


def show_moment(moment: datetime, pattern: str = "%F %R") -> str:
    return f"{local(moment):{pattern} %Z}"


def show_range(first: datetime, last: datetime) -> str:
    clock = "%T" if last - first < timedelta(minutes=10) else "%R"
    first, last = local(first), local(last)
    day = "" if first.date() == last.date() else "%F "
    zone = "" if first.tzname() == last.tzname() else " %Z"
    return f"{first:%F {clock}{zone}} to {last:{day}{clock} %Z}"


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
