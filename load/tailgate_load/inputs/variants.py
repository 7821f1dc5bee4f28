"""The variants of a matrix, from `--vary` and from its file."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from tailgate_analysis.frontier import LOAD_RUN, MOST_KEYS, MOST_VARIANTS
from tailgate_budgets import TailgateError
from tailgate_budgets.syntax import read_file
from tailgate_budgets.values import BadEntry, Entry, shorten

_NAMED = "variant"
_KEY = re.compile(r"[^\W\d][\w-]*(\.[\w-]+){0,8}")
_LONGEST_LABEL = 100


@dataclass(frozen=True)
class Setting:
    """One variant, or one step along an axis of the matrix."""

    labels: Mapping[str, Any]  # the attributes that its requests get
    changes: Mapping[str, Any]  # what it sets in the URL, body or keyword arguments
    target: str | None = None  # in place of the command's

    @property
    def label(self) -> str:
        return ", ".join(f"{key}={value}" for key, value in self.labels.items())


def matrix_of(varied: Sequence[str], file: Path | None) -> list[Setting]:
    """Every combination. `--vary` replaces an axis of the same name in the file."""
    axes = _file_axes(file) if file else {}
    typed = [_typed_axis(text) for text in varied]
    if len(dict(typed)) < len(typed):
        raise TailgateError("--vary names a key twice; list its values once, as in k=1,2,4")
    axes |= dict(typed)
    if not axes:
        raise TailgateError("say what to vary, as in --vary k=1,2,4 or --matrix FILE")
    count = math.prod(map(len, axes.values()))
    if count > MOST_VARIANTS or len(axes) > MOST_KEYS:
        raise TailgateError(
            f"that is {count:,} variants of {len(axes)} keys; a matrix has at most "
            f"{MOST_VARIANTS} of {MOST_KEYS}"
        )
    for named in axes.get(_NAMED, []):
        if both := [key for key in named.changes if key in axes and key != _NAMED]:
            raise TailgateError(f"{both[0]} is varied, and set by a named variant too; keep one")
    return [
        Setting(
            {key: value for step in steps for key, value in step.labels.items()},
            {key: value for step in steps for key, value in step.changes.items()},
            next((step.target for step in steps if step.target), None),
        )
        for steps in product(*axes.values())
    ]


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _typed_axis(text: str) -> tuple[str, list[Setting]]:
    key, _, values = map(str.strip, text.partition("="))
    try:
        return key, _axis(key, _values(values))
    except BadEntry as error:
        raise TailgateError(f"--vary {shorten(text)}: {error}") from None


def _values(text: str) -> list[Any]:
    """JSON where it is JSON, so `4` is a number and `"4"` is text."""
    inside = text[1:-1] if re.fullmatch(r"\[[^\[\]]*\]", text) else text
    whole = _json(f"[{inside}]")
    if isinstance(whole, list):
        return whole
    return [_json(part.strip()) for part in inside.split(",") if part.strip()]


def _json(text: str) -> Any:
    try:
        return json.loads(text.lower() if text in ("True", "False") else text, parse_constant=str)
    except (ValueError, RecursionError):
        return text


def _axis(key: str, values: Sequence[Any]) -> list[Setting]:
    if not _KEY.fullmatch(key) or not values:
        raise BadEntry("write a name and its values, as in k=1,2,4")
    if key == LOAD_RUN or key.startswith("tailgate."):
        raise BadEntry("that name is Tailgate's own; set it under [variants.NAME] in a matrix file")
    labels = [_label(value) for value in values]
    if len(set(labels)) < len(labels):
        raise BadEntry("a value is listed twice; keep one")
    return [
        Setting({key: label}, {key: value}) for label, value in zip(labels, values, strict=True)
    ]


def _label(value: object) -> str:
    if len(text := as_text(_sendable(value))) > _LONGEST_LABEL:
        raise BadEntry(
            f"a value over {_LONGEST_LABEL} characters makes no label; "
            "set it under [variants.NAME] in a matrix file"
        )
    return text


def _sendable(value: object) -> object:
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        raise BadEntry(f"JSON cannot hold {shorten(str(value))}; put it in quotes") from None
    return value


def _file_axes(path: Path) -> dict[str, list[Setting]]:
    axes = {}
    try:
        for entry in Entry(read_file(path, "matrix")).settings(""):
            if entry.name == "vary":
                for key, each in _leaves(entry, "[vary], and under it k = [1, 2, 4]"):
                    axes[key] = _file_axis(key, each)
            elif entry.name in ("variants", "variant"):
                axes[_NAMED] = _named(entry)
            else:
                raise entry.unknown(("vary", "variants"), "put it under [vary] or [variants.NAME]")
    except BadEntry as error:
        raise TailgateError(f"{path}: {error}") from None
    return axes


def _leaves(table: Entry, example: str, prefix: str = "") -> Iterator[tuple[str, Entry]]:
    for entry in table.table(example):
        if isinstance(entry.value, dict) and entry.value:
            yield from _leaves(entry, example, f"{prefix}{entry.key}.")
        else:
            yield prefix + entry.key, entry


def _file_axis(key: str, entry: Entry) -> list[Setting]:
    if not isinstance(entry.value, list):
        raise entry.error("expected a list; write one like [1, 2, 4]")
    try:
        return _axis(key, entry.value)
    except BadEntry as error:
        raise entry.error(str(error)) from None


def _named(table: Entry) -> list[Setting]:
    example = '[variants.small], and under it model = "NAME"'
    if not (entries := table.table(example)):
        raise table.error(f"is empty; write {example}")
    variants = []
    for entry in entries:
        fields = dict(_leaves(entry, example))
        target = fields.pop("target").text() if "target" in fields else None
        changes = {key: _sendable(each.value) for key, each in fields.items()}
        if odd := [key for key in changes if not _KEY.fullmatch(key)]:
            raise entry.error(
                f"{odd[0]!r} is no name of a field; if the variant's has a dot, quote it"
            )
        variants.append(Setting({_NAMED: _label(entry.key)}, changes, target))
    return variants
