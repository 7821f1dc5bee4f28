"""From bytes to TOML tables, forgiving what has one meaning and explaining what does not."""

import re
from pathlib import Path
from typing import Any

from tailgate.internal import MAX_TOML_BYTES, decode_text, parse_toml
from tailgate_budgets.errors import TailgateError
from tailgate_budgets.values import shorten, toml_key, toml_string

_CURLY_QUOTE = re.compile("[\u2018\u2019\u201c\u201d\u201e\u00ab\u00bb]")


def read_file(path: Path, kind: str) -> dict[str, Any]:
    """Another TOML file than the budgets, such as the `prices` file."""
    try:
        with path.expanduser().open("rb") as file:
            data = file.read(MAX_TOML_BYTES + 1)
    except OSError as error:
        raise TailgateError(
            f"{path} cannot be read ({error.strerror}); give the path of the {kind} file"
        ) from None
    _check_size(len(data), str(path), kind)
    return read_toml(decode(data, str(path)), str(path))


def decode(data: bytes, name: str) -> str:
    _check_size(len(data), name)
    try:
        return decode_text(data)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise TailgateError(
            f"{name}, line {line}: not UTF-8 text; save the file as UTF-8"
        ) from None


def read_toml(text: str, name: str) -> dict[str, Any]:
    _check_size(len(text), name)
    try:
        return parse_toml(text)
    except RecursionError:
        raise TailgateError(f"{name}: nested too deeply; five levels are enough") from None
    except ValueError as error:
        raise TailgateError(_explain(str(error), text, name)) from None


def _check_size(size: int, name: str, kind: str = "budgets") -> None:
    if size > MAX_TOML_BYTES:
        raise TailgateError(f"{name} is over 1 MiB; check that it is the {kind} file")


def _explain(problem: str, text: str, name: str) -> str:
    lines = re.split(r"\r*\n|\r", text.rstrip())
    at = re.search(r"\(at line (\d+), column \d+\)$", problem)
    number = min(int(at[1]), len(lines)) if at else len(lines)
    line = shorten(lines[number - 1].strip())
    problem = shorten(problem.rsplit(" (at ", 1)[0])
    advice = _advice(line, problem) or f"{problem} in {line!r}; correct the TOML there"
    return f"{name}, line {number}: {advice}"


def _advice(line: str, problem: str) -> str | None:
    line = " ".join(re.sub(r"\s#[^\"']*$", "", line).split())  # less its comment
    if not line.isprintable():
        return None
    if re.search("overwrite|twice|Duplicate", problem):
        return f"{line} repeats an earlier key or table; keep one of them"
    if _CURLY_QUOTE.search(line):
        return "curly quotes are not TOML; write " + _CURLY_QUOTE.sub('"', line)
    header = re.fullmatch(r"""\[ *(actions|models|variants)\.([^"']+?)(\.steps)? *\]""", line)
    if header and toml_key(header[2]) != header[2]:
        quoted = f"{header[1]}.{toml_string(header[2])}{header[3] or ''}"
        return f"the name needs quotes; write [{quoted}]"
    if (pair := re.fullmatch(r"([\w.]+) *: *([^=]*)", line)) is not None:
        return f"TOML uses = and not a colon; write {pair[1]} = " + toml_string(pair[2].strip('"'))
    pair = re.fullmatch(r"""([^"'=\[{]+?) *= *(.*)""", line)
    if pair and not re.fullmatch(r"[A-Za-z0-9_.-]+", pair[1]):
        return f"the name needs quotes; write {toml_string(pair[1])} = {pair[2]}"
    quoted = _quote_values(line)
    return f"the value needs quotes; write {quoted}" if quoted != line else None


def _quote_values(line: str) -> str:
    value = r"""(= *)([^\s"'{\[,}][^"'}]*?)(?= *(?:,\s|}|$))"""
    return re.sub(value, lambda match: match[1] + toml_string(match[2]), line)
