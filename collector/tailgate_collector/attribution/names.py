"""Takes the ids out of span names, so that they make a few actions and steps and not a million."""

import re
from collections.abc import Callable

import polars as pl

_ALONE = r"(?<![0-9a-z])(?:{})(?![0-9a-z])"
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_LONG_TOKEN = r"(?=(?:[a-z]*\d){3})[0-9a-z]{16,}|[0-9a-f]{16,}"
_SURE_ID = re.compile(_ALONE.format(f"{_UUID}|{_LONG_TOKEN}"), re.IGNORECASE)
_LIKELY_ID = re.compile(
    _ALONE.format(r"[0-9a-f]{8,}|\d{3,}|(?<=/)\d+(?![^/\s])")
    + r"|(?<![\w.+-])[\w.+-]+@[\w-]+\.[a-z.]+",
    re.IGNORECASE,
)
_QUERY_STRING = re.compile(r"\?[^\s=?]+=\S*")


def without_sure_ids(names: pl.Series) -> pl.Series:
    """For names that the application chose: only UUIDs and long random tokens go."""
    return _mapped(names, lambda name: _SURE_ID.sub("{id}", name))


def without_ids(names: pl.Series) -> pl.Series:
    def plain(name: str) -> str:
        name = _SURE_ID.sub("{id}", _QUERY_STRING.sub("", name))
        return _LIKELY_ID.sub("{id}", name).strip() or "(unnamed)"

    return _mapped(names, plain)


def _mapped(names: pl.Series, change: Callable[[str], str]) -> pl.Series:
    changed = {old: new for old in names.unique().drop_nulls() if (new := change(old)) != old}
    return names.replace(changed) if changed else names
