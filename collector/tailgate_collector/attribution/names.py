"""Takes the ids out of span names, so that they make a few actions and steps and not a million."""

from collections.abc import Callable
from functools import lru_cache

import polars as pl

_ID = "{id}"
_UUID = r"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_HEX_OR_ULID = r"(?i)^(?:[0-9a-f]{16,}|0[0-9a-hjkmnp-tv-z]{25})$"
_WORD = r"(?:^[a-z]{0,3}[aeiouy]|[A-Z][hlrtcpkwnm]{0,2}[aeiouy]|[AEIOU][a-z])[a-z]*"
_MODEL = (
    r"(?i:(?:gpt|chatgpt|o\d|claude|gemini|gemma|llama|[a-z]{2,5}[sx]tral|qwen|deepseek|grok|phi"
    r"|kimi|glm|command-[ra]|text-embedding|text-davinci)[0-9a-z]{0,3}"
    r"(?:[-.:@](?:20\d{6}|[a-z]{1,15}|[0-9a-z]{1,5}))+\b)"
)
_SQL = r"(?is)^\s*(?:select\b.*\bfrom|insert\s+into|update\b.*\bset|delete\s+from)\b"
_SQL_LITERAL = r"'(?:[^']|'')*(?:'|$)|-?\b\d+(?:\.\d+)?\b"
_SQL_LIST = r"\(\s*(?:\{id\}|\?|\$\{id\}|%s)(?:\s*,\s*(?:\{id\}|\?|\$\{id\}|%s))*\s*\)"
_LIKELY_IDS = {
    r"\?[^\s=?]+=\S*": "",  # a query string
    r"[\w.+-]+@[\w-]+\.[A-Za-z.]+": _ID,
    r"\b\d{1,3}(?:\.\d{1,3}){3}\b|\bip(?:-\d{1,3}){4}\b": _ID,
    r"\b(host[:=]|pid[:= ])[\w.-]*\d[\w.-]*": "${1}" + _ID,
    r"-[b-df-hj-np-tv-z2-9]{8,10}-[b-df-hj-np-tv-z2-9]{5}\b": "-" + _ID,  # a Kubernetes pod
}
_FEW_NAMES = 500


def without_sure_ids(names: pl.Series) -> pl.Series:
    """For names that the application chose: only UUIDs and long random tokens go."""
    return _mapped(names, r"[\w-]{16}", _without_sure_ids)


def without_ids(names: pl.Series) -> pl.Series:
    return _mapped(names, r"[\d'?@%]|[\w-]{16}|[a-fA-F]{8}|^\s|\s$|^$", _without_ids)


def _without_sure_ids(name: pl.Expr) -> pl.Expr:
    return _by_token(_without_dashed_ids(name), "0-9A-Za-z", _id_when(_is_long_id(pl.element())))


def _without_ids(name: pl.Expr) -> pl.Expr:
    lists = f"{_SQL_LIST}(?:\\s*,\\s*{_SQL_LIST})*"
    statement = name.str.replace_all(_SQL_LITERAL, _ID).str.replace_all(lists, f"({_ID})")
    name = pl.when(name.str.contains(_SQL)).then(statement).otherwise(name)
    for pattern, replacement in _LIKELY_IDS.items():
        name = name.str.replace_all(pattern, replacement)
    for _ in range(2):  # neighbouring path segments share a slash
        name = name.str.replace_all(r"/\d+(/|\s|$)", f"/{_ID}$1")
    token = pl.element()
    is_id = (
        _is_long_id(token)
        | token.str.contains(r"(?i)^(?:[0-9a-f]{8,}|\d{3,}|[a-z]{1,12}\d{5,})$")
        | token.str.contains("^[0-9A-Za-z]{8,}$") & (token.str.count_matches(r"\d+") >= 3)
    )
    name = _by_token(_without_dashed_ids(name), "0-9A-Za-z", _id_when(is_id), whole=_MODEL)
    return name.str.strip_chars().replace("", "(unnamed)")


def _without_dashed_ids(name: pl.Expr) -> pl.Expr:
    """UUIDs, and Nano IDs: 21 characters that may hold dashes and underscores."""
    last = pl.element().str.extract(r"(?:^|[_-])([0-9A-Za-z_-]{21})$")
    is_id = (last.str.count_matches("[_-]") <= 3) & _looks_random(last)
    shortened = pl.when(is_id).then(pl.element().str.strip_suffix(last) + _ID)
    return _by_token(name.str.replace_all(_UUID, _ID), "0-9A-Za-z_-", shortened)


def _is_long_id(token: pl.Expr) -> pl.Expr:
    one_case = ~token.str.contains("[a-z]") | ~token.str.contains("[A-Z]")
    numbered = (token.str.count_matches(r"\d") >= 3) & one_case
    numbered |= token.str.count_matches(r"\d+") >= 3
    return token.str.contains("^[0-9A-Za-z]{16,}$") & (
        numbered | token.str.contains(_HEX_OR_ULID) | _looks_random(token)
    )


def _looks_random(token: pl.Expr) -> pl.Expr:
    """Its case keeps changing, and much of it cannot be read as words."""
    length = token.str.len_bytes()
    unreadable = token.str.replace_all(_WORD, "").str.count_matches("[0-9A-Za-z]")
    runs = token.str.count_matches(r"[A-Z]+|[a-z]+|\d+")
    mixed = token.str.contains("[a-z].*[A-Z]")
    return mixed & (unreadable * runs >= 0.17 * length * length)


def _id_when(is_id: pl.Expr) -> pl.Expr:
    return pl.when(is_id).then(pl.lit(_ID))


def _by_token(name: pl.Expr, alphabet: str, changed: pl.Expr, whole: str | None = None) -> pl.Expr:
    """Change each run of the alphabet where `changed` is not null. `whole` is never split."""
    pattern = "|".join(filter(None, [whole, f"[{alphabet}]+", f"[^{alphabet}]+"]))
    return name.str.extract_all(pattern).list.eval(changed.fill_null(pl.element())).list.join("")


def _mapped(names: pl.Series, may_have_id: str, change: Callable[[pl.Expr], pl.Expr]) -> pl.Series:
    old = names.unique().drop_nulls()
    old = old.filter(old.str.contains(may_have_id)).sort()
    if old.is_empty():
        return names
    new = _remembered(tuple(old), change) if len(old) <= _FEW_NAMES else _changed(old, change)
    differs = old != new
    return names.replace(old.filter(differs), new.filter(differs)) if differs.any() else names


@lru_cache(maxsize=32)
def _remembered(names: tuple[str, ...], change: Callable[[pl.Expr], pl.Expr]) -> pl.Series:
    """Most batches bring the same few names."""
    return _changed(pl.Series(names), change)


def _changed(names: pl.Series, change: Callable[[pl.Expr], pl.Expr]) -> pl.Series:
    return names.to_frame("name").select(change(pl.col("name"))).to_series()
