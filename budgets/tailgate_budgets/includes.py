"""Joins a budgets file with those that it includes."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from tailgate.internal import MAX_TOML_BYTES
from tailgate_budgets.errors import TailgateError
from tailgate_budgets.model import Budgets
from tailgate_budgets.syntax import decode
from tailgate_budgets.values import shorten, toml_key

MAX_FILES = 200
_OF_ITS_ACTIONS = ("window_ms", "cold_starts")
_MAY_BE_INCLUDED = {"actions", "rules", "alerts", "include", "warnings", *_OF_ITS_ACTIONS}


class Includes:
    """One reading of a file. It remembers what it read, to tell when that has changed."""

    def __init__(self, parse: Callable[[str, str], Budgets]) -> None:
        self._parse = parse
        self._found: dict[tuple[Path, str], list[Path]] = {}
        self._contents: dict[Path, bytes] = {}

    def have_changed(self) -> bool:
        return any(_find(*where) != found for where, found in self._found.items()) or any(
            _read(path, path.name) != content for path, content in self._contents.items()
        )

    def read(self, text: str, name: str, path: Path) -> Budgets:
        return self._joined(self._parse(text, name), {path.resolve(): name}, path.parent)

    def _joined(self, budgets: Budgets, chain: dict[Path, str], folder: Path) -> Budgets:
        """`chain` has the names of the files that led here, this one last."""
        *_, (own, name) = chain.items()
        for pattern in budgets.include:
            found = self._found[folder, pattern] = _find(folder, pattern)
            if _has_wildcard(pattern):
                found = [path for path in found if path.resolve() != own]
            if not found:
                raise TailgateError(
                    f"{name}: include: {shorten(pattern)!r} matches no file in {folder}; correct "
                    "it or remove it"
                )
            for path in found:
                shown = os.path.normpath(Path(name).parent / os.path.relpath(path, folder))
                if included := self._included(path, shown, chain):
                    budgets = _merged(budgets, included, name)
        return budgets

    def _included(self, path: Path, name: str, chain: dict[Path, str]) -> Budgets | None:
        """None if another file has included it already."""
        real, (*_, includer) = path.resolve(), chain.values()
        if real in chain:
            cycle = " includes ".join([*chain.values(), name])
            raise TailgateError(f"{includer}: include makes a cycle: {cycle}; remove the last")
        if real in self._contents:
            return None
        if len(self._contents) == MAX_FILES:
            raise TailgateError(f"{includer}: over {MAX_FILES} included files; join some")
        self._contents[real] = content = _read(real, name)
        budgets = self._parse(decode(content, name), name)
        if misplaced := sorted(budgets.model_fields_set - _MAY_BE_INCLUDED):
            raise TailgateError(
                f"{name}: {misplaced[0]} applies to every file; move it to "
                f"{next(iter(chain.values()))}"
            )
        own = {
            key: getattr(budgets, key) for key in _OF_ITS_ACTIONS if key in budgets.model_fields_set
        }
        budgets = self._joined(budgets, chain | {real: name}, path.parent)
        actions = {
            key: action.model_copy(
                update={k: v for k, v in (own | {"file": name}).items() if not getattr(action, k)}
            )
            for key, action in budgets.actions.items()
        }
        return budgets.model_copy(update={"actions": actions})


def _merged(budgets: Budgets, included: Budgets, name: str) -> Budgets:
    for action in budgets.actions.keys() & included.actions.keys():
        raise TailgateError(
            f"{included.actions[action].file}: actions.{shorten(toml_key(action))} is also in "
            f"{budgets.actions[action].file or name}; keep one of them"
        )
    for twice in {a.name for a in budgets.alerts} & {a.name for a in included.alerts}:
        raise TailgateError(f"{name} and a file in it both have alerts named {twice!r}; rename one")
    joined = {
        key: getattr(budgets, key) + getattr(included, key)
        for key in ("rules", "alerts", "warnings")
    }
    return budgets.model_copy(update=joined | {"actions": budgets.actions | included.actions})


def _has_wildcard(pattern: str) -> bool:
    return "*" in pattern or "?" in pattern


def _find(folder: Path, pattern: str) -> list[Path]:
    # Without `**`, a pattern cannot walk a whole disk.
    written = Path(re.sub(r"\*+", "*", pattern).replace("[", "[[]"))
    start, below = folder / written.anchor, str(written.relative_to(written.anchor))
    try:
        return sorted(path for path in start.glob(below) if path.is_file())
    except (ValueError, IndexError):  # such as "." or a NUL
        return []


def _read(path: Path, name: str) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_TOML_BYTES + 1)
    except OSError as error:
        raise TailgateError(f"{name} cannot be read ({error.strerror}); check the file") from None
