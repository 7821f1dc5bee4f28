"""Single keys and values as people type them."""

import difflib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal

from tailgate.attributes import LARGEST_SCORE
from tailgate.durations import parse_ms
from tailgate.internal import percentile_of
from tailgate_budgets.model import MAX

_ESCAPES = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\t": "\\t"}
_LONGEST_SHOWN = 120


class BadEntry(Exception):
    """A mistake at one key. The message lacks only the file's name."""


@dataclass(frozen=True)
class Entry:
    """A value from the file, which remembers where it stands so that errors can say so."""

    value: object
    key: str = ""
    place: str = ""  # the whole path, as typed

    @property
    def name(self) -> str:
        """The key with case and separators evened out."""
        return re.sub(r"[-\s]+", "_", self.key.strip().lower())

    def error(self, message: str) -> BadEntry:
        return BadEntry(f"{self.place}: {message}")

    def unknown(self, known: Iterable[str], otherwise: str = "") -> BadEntry:
        names = list(known)
        rank = re.fullmatch(r"(?:p|q|pct|percentile)?_?(\d\d(?:\.\d+)?)(?:th|%|_?ms)?", self.name)
        if rank and "p95" in names:
            return self.error(f"unknown key; did you mean p{rank[1]}?")
        if nearest := difflib.get_close_matches(self.name[:_LONGEST_SHOWN], names, n=1):
            return self.error(f"unknown key; did you mean {nearest[0]}?")
        return self.error(f"unknown key; {otherwise or 'use ' + ', '.join(names)}")

    def table(self, example: str) -> list["Entry"]:
        if not isinstance(self.value, dict):
            raise self.error(f"expected a table; write {example}")
        return [self._child(key, value) for key, value in self.value.items()]

    def _child(self, key: str, value: object) -> "Entry":
        shown = key if percentile_of(key) and key.isprintable() else toml_key(key)
        return Entry(value, key, f"{self.place}.{shorten(shown)}".removeprefix("."))

    def settings(self, example: str) -> Iterator["Entry"]:
        """A table whose keys are ours, so that `Window` and `window` are the same one."""
        seen: dict[str, str] = {}
        for entry in self.table(example):
            if seen.setdefault(entry.name, entry.key) != entry.key:
                raise entry.error(f"repeats {toml_key(seen[entry.name])}; keep one of them")
            yield entry

    def duration_ms(self) -> float:
        if isinstance(self.value, bool) or not isinstance(self.value, str | int | float):
            raise self.error('expected a duration; write one like "250ms" or "1.2s"')
        try:
            ms = parse_ms(self.value)
        except ValueError as error:
            raise self.error(str(error)) from None
        if ms == 0:
            raise self.error('is zero; write a positive duration, like "250ms", or remove it')
        return ms

    def fraction(self) -> float:
        typed = shorten(str(self.value).strip())
        if typed.startswith(("-", "−")):
            raise self.error(f'{typed!r} is negative; write a positive share, like "1%"')
        match = re.fullmatch(r"(\d+\.?\d*|\.\d+)(e-\d{1,2})?\s*(%?)", typed)
        if not match:
            raise self.error(f'{typed!r} is not a share; write one like "1%" or "0.5%"')
        share = float(Decimal(match[1] + (match[2] or "")) / (100 if match[3] else 1))
        if share == 0:
            raise self.error('is zero; write a small share, like "0.1%", or remove it')
        if share >= 1 and not match[3]:
            raise self.error(f'{typed} has no unit; write "{typed}%", or a fraction below 1')
        if share > 1:
            raise self.error(f'{typed!r} is over 100%; write a share like "5%"')
        return share

    def score(self) -> float:
        typed = shorten(str(self.value).strip()).replace("−", "-")
        match = re.fullmatch(r"([+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d{1,2})?)\s*(%?)", typed)
        if not match or abs(float(match[1])) > LARGEST_SCORE:
            raise self.error(f"{typed!r} is not a score; write a number like 0.8")
        return float(Decimal(match[1]) / (100 if match[2] else 1))

    def count(self) -> float:
        typed = shorten(str(self.value).strip())
        if not re.fullmatch(r"\d{1,12}(\.0*)?|\d{1,3}([,_]\d{3}){1,3}", typed):
            raise self.error(f"{typed!r} is not a count; write a whole number, like 4")
        return float(typed.replace(",", ""))

    def texts(self, example: str) -> tuple[str, ...]:
        """A list, or a single text."""
        values = [self.value] if isinstance(self.value, str) else self.value
        if not isinstance(values, list) or not values:
            raise self.error(f"expected a list; write {example}")
        return tuple(dict.fromkeys(Entry(each, place=self.place).text().strip() for each in values))

    def text(self) -> str:
        if not isinstance(self.value, str):
            raise self.error("expected text; put it in double quotes")
        if not self.value.strip():
            raise self.error("is empty; fill it in or remove it")
        return self.value

    def flag(self) -> bool:
        return self.choice("true", "false") == "true"

    def choice(self, *allowed: str) -> str:
        word = str(self.value).strip().lower()
        if word not in allowed:
            raise self.error(f"{shorten(word)!r} is not understood; write {' or '.join(allowed)}")
        return word

    def percentile(self) -> float | None:
        """The percentile that the key names, or None if it is another kind of key."""
        rank = percentile_of(self.key)
        if rank is None or 1 <= rank <= MAX:
            return rank
        digits = re.sub(r"\D", "", self.key).lstrip("0").ljust(2, "0")[:6]
        meant = f"{digits[:2]}.{digits[2:]}".rstrip(".") if rank else "95"
        raise self.error(f"a percentile lies between 1 and 100; did you mean p{meant}?")


def toml_string(text: str) -> str:
    return '"' + "".join(_ESCAPES.get(char) or _visible(char) for char in text) + '"'


def toml_key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else toml_string(name)


def shorten(text: str) -> str:
    return text if len(text) <= _LONGEST_SHOWN else text[:_LONGEST_SHOWN] + "..."


def _visible(char: str) -> str:
    if char.isprintable():
        return char
    return f"\\u{ord(char):04X}" if ord(char) <= 0xFFFF else f"\\U{ord(char):08X}"
