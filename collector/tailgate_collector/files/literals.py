"""Objects as Node's `console.dir` and Python's `repr` print them, which is nearly JSON."""

import json
import re
from typing import Any

_STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|`(?:[^`\\]|\\.)*+`"""
_TOKEN = re.compile(
    rf"""
    (?P<string>(?:{_STRING})(?:\s\+\s+(?:{_STRING}))*+)  # Node breaks a long one at its newlines
    | (?P<number>-?[0-9][0-9.e+-]*+|-?Infinity|NaN)
    | (?P<cut>\.\.\.\s[0-9]+\smore\scharacters?|,\s+\.\.\.\s[0-9]+\smore\sitems?)
    | (?P<type>(?:[A-Z]\w*+(?:\([0-9]+\))?|\[Object:\snull\sprototype\])\s(?=[{{\[]))
    | (?P<unprinted>\[(?!None|True|False|NaN|Infinity)[A-Z][\w :*]*+\]|<[0-9]+\sempty\sitems?>)
    | (?P<key>[A-Za-z_$][\w$]*+(?=:))
    | (?P<word>[A-Za-z_$][\w$]*+)
    | (?P<arrow>=>)
    | (?P<gap>(?<=}})\s+(?={{))  # NumPy prints no commas
    """,
    re.VERBOSE,
)
_STRINGS = re.compile(_STRING)
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.)")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "f": "\f", "v": "\v"}
_WORDS = {"undefined": "null", "None": "null", "nan": "null", "True": "true", "False": "false"}
_REPLACED = {"cut": "", "type": "", "unprinted": "null", "arrow": ":", "gap": ","}


def parse_literal(text: str) -> Any:
    """Reads JSON too. Raises `ValueError`."""
    try:
        try:
            return json.loads(text)
        except ValueError:
            return json.loads(_TOKEN.sub(_as_json, text))
    except RecursionError:
        raise ValueError("nested too deeply") from None


def _as_json(token: re.Match[str]) -> str:
    if token.lastgroup == "string":
        parts = (_ESCAPE.sub(_unescaped, part[1:-1]) for part in _STRINGS.findall(token[0]))
        return json.dumps("".join(parts))
    if token.lastgroup == "key":
        return f'"{token[0]}"'
    if token.lastgroup in _REPLACED:
        return _REPLACED[token.lastgroup]
    return _WORDS.get(token[0], token[0])


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[1]
    return chr(int(code[1:], 16)) if len(code) > 1 else _ESCAPED.get(code, code)
