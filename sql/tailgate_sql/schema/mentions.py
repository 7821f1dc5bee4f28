"""Reads a condition on requests: which columns and attributes it uses, and if it is plain."""

import re
from dataclasses import dataclass

_TEXT = r"'(?:[^']|'')*'"
_TOKEN = re.compile(
    rf"""(?ix) --[^\n]* | {_TEXT}
    | (?P<holder>\b(?:attributes|resource)) \s*->>\s* (?P<key>{_TEXT}) (?!\s*['\[:])
    | (?P<obscure>\be' | [$\#] | /\* | \.\s*\*) | "(?P<quoted>(?:[^"]|"")*)" | (?P<word>\w+)"""
)
_LONGEST_PLAIN = 2000
_NOT_PLAIN = (
    "select|from|with|values|table|(un)?pivot(_wider|_longer)?|desc(ribe)?|summarize|show"
    "|i?like|glob|similar"
)
_PLAIN_BEFORE_BRACKET = {"and", "or", "not", "in", "coalesce", "nullif", "try_cast", "lower"}
_SIMPLE_PATH = re.compile(r'/([^/]*)|\$\.(\w+)|\$\."([^"\\]*)"|([^$/].*)', re.DOTALL)


@dataclass(frozen=True)
class Mentions:
    words: frozenset[str]  # in lower case; `attributes` only where it is not simply read by key
    keys: frozenset[str]
    is_obscure: bool  # it may read anything


def mentions(condition: str) -> Mentions:
    words, keys, is_obscure = set(), set(), False
    for token in _TOKEN.finditer(condition):
        if token["holder"]:
            if (key := _key(token["key"][1:-1].replace("''", "'"))) is None:
                words.add("attributes")
            else:
                keys.add(key)
        elif word := token["word"] or token["quoted"]:
            words.add(word.lower())
        is_obscure |= bool(token["obscure"])
    is_obscure |= not words.isdisjoint(("columns", "random", "uuid", "gen_random_uuid"))
    return Mentions(frozenset(words), frozenset(keys), is_obscure)


def _key(path: str) -> str | None:
    if not (found := _SIMPLE_PATH.fullmatch(path)):
        return None
    key = found[found.lastindex or 0]
    return key.replace("~1", "/").replace("~0", "~") if found.lastindex == 1 else key


def is_plain(condition: str) -> bool:
    """Whether it only compares values, and so can take neither much time nor much memory."""
    if len(condition) > _LONGEST_PLAIN or mentions(condition).is_obscure:
        return False
    rest = re.sub(_TEXT, "''", condition).lower()
    called = set(re.findall(r"(\w+)\s*\(", rest))
    has_others = re.search(rf"[^\w\s'(),.:<=>!+-]|--|\b({_NOT_PLAIN})\b", rest)
    return not has_others and called <= _PLAIN_BEFORE_BRACKET
