"""Read `[[alerts]]` and `[[burn_rates]]`. No error repeats a value that may be a secret."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from hashlib import sha256
from typing import Any, get_args
from urllib.parse import urlsplit

from tailgate_budgets.model import AlertKind, BurnRule, Destination, DestinationType
from tailgate_budgets.values import Entry

_MOST_TABLES = 50
_LONGEST_WINDOW_MS = 366 * 86_400_000
_SHORT_SHARE = 1 / 12
_ALERT_EXAMPLE = '[[alerts]], then type = "slack" and url_env = "SLACK_WEBHOOK_URL"'
_BURN_EXAMPLE = '[[burn_rates]], then long = "1h" and factor = 6'
_SECRET_KEYS = ("token", "bearer_token", "password", "secret", "authorization")


def read_alerts(array: Entry) -> list[Destination]:
    found: dict[str, Destination] = {}
    for table in _tables(array, _ALERT_EXAMPLE):
        destination = _destination(table)
        if found.setdefault(destination.name, destination) is not destination:
            raise table.error('repeats an earlier destination; merge them, or add name = "..."')
    return list(found.values())


def read_burn_rates(array: Entry) -> list[BurnRule]:
    return [_burn_rule(table) for table in _tables(array, _BURN_EXAMPLE)]


def read_url(entry: Entry) -> str:
    url = entry.text().strip()
    if not is_web_address(url):
        raise entry.error('is not a web address; write one like "https://host/path"')
    if "@" in urlsplit(url).netloc:
        raise entry.error("holds a password; remove it, or put the address in a variable (url_env)")
    return url


def is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        is_complete = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return is_complete and url.isprintable() and " " not in url


def _tables(array: Entry, example: str) -> Iterator[Entry]:
    tables = [array.value] if isinstance(array.value, dict) else array.value  # single brackets
    if not isinstance(tables, list):
        raise array.error(f"expected a list of tables; write {example}")
    if len(tables) > _MOST_TABLES:
        raise array.error(f"has over {_MOST_TABLES} tables; remove some")
    for number, table in enumerate(tables, start=1):
        yield Entry(table, place=f"{array.place}[{number}]")


def _fields(
    table: Entry, readers: dict[str, Callable[[Entry], object]], example: str
) -> dict[str, Any]:
    fields = {}
    for entry in table.settings(example):
        if entry.name in _SECRET_KEYS:
            raise entry.error('secrets come from the environment; write token_env = "VARIABLE"')
        if entry.name not in readers:
            raise entry.unknown(readers)
        fields[entry.name] = readers[entry.name](entry)
    return fields


def _destination(table: Entry) -> Destination:
    fields = _fields(table, _DESTINATION, _ALERT_EXAMPLE)
    if "type" not in fields:
        raise table.error('has no type; add type = "webhook", "slack" or "alertmanager"')
    if fields["type"] == "slack" and "url_env" not in fields:
        raise table.error(
            'a Slack address is a secret; export it, and write url_env = "SLACK_WEBHOOK_URL"'
        )
    if ("url" in fields) == ("url_env" in fields):
        raise table.error('needs one address; write either url = "..." or url_env = "VARIABLE"')
    where = fields.get("url_env") or _without_path(fields["url"])
    return Destination.model_validate({"name": f"{fields['type']} {where}"} | fields)


def _without_path(url: str) -> str:
    """A name shows in logs and metrics, and a path often holds a key."""
    return f"{urlsplit(url).netloc} {sha256(url.encode()).hexdigest()[:4]}"


def _variable(entry: Entry) -> str:
    match = re.fullmatch(r"\$?\{?([A-Za-z_][A-Za-z0-9_]{0,127})\}?", entry.text().strip())
    if not match:
        raise entry.error('takes a variable\'s name, not its value; write one like "ALERT_SECRET"')
    return match[1]


def _items(entry: Entry) -> list[Entry]:
    values = entry.value if isinstance(entry.value, list) else [entry.value]
    if not values:
        raise entry.error("is empty; fill it in or remove it")
    return [replace(entry, value=value) for value in values]


def _kinds(entry: Entry) -> list[str]:
    words = (replace(item, value=Entry(None, item.text()).name) for item in _items(entry))
    return [word.choice(*get_args(AlertKind)) for word in words]


def _burn_rule(table: Entry) -> BurnRule:
    fields = _fields(table, _BURN, _BURN_EXAMPLE)
    for required in ("long", "factor"):
        if required not in fields:
            raise table.error(f"has no {required}; write {_BURN_EXAMPLE}")
    long = fields.pop("long")
    short = fields.pop("short", long * _SHORT_SHARE)
    if short > long:
        raise table.error("short is longer than long; swap them")
    if long > _LONGEST_WINDOW_MS:
        raise table.error('long is over a year; write one like "1h"')
    return BurnRule(long_ms=long, short_ms=short, **fields)


def _at_least_one(entry: Entry) -> float:
    try:
        number = float(str(entry.value).strip().rstrip("xX×"))
    except ValueError:
        number = math.nan
    if not 1 <= number < math.inf:
        raise entry.error("expected a number of 1 or more; write one like 6")
    return number


_DESTINATION: dict[str, Callable[[Entry], object]] = {
    "type": lambda entry: entry.choice(*get_args(DestinationType)),
    "url": read_url,
    "url_env": _variable,
    "token_env": _variable,
    "on": _kinds,
    "actions": lambda entry: [item.text() for item in _items(entry)],
    "name": Entry.text,
}
_BURN: dict[str, Callable[[Entry], object]] = {
    "long": Entry.duration_ms,
    "short": Entry.duration_ms,
    "factor": _at_least_one,
    "min_requests": lambda entry: math.ceil(_at_least_one(entry)),
}
