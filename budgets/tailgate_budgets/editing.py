"""Changes a budgets file in place, keeping its comments and its order."""

import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from tailgate.internal import percentile_of
from tailgate_budgets.errors import TailgateError
from tailgate_budgets.files import parse
from tailgate_budgets.model import MAX, ActionBudget, Budget, main_percentile, percentile_key
from tailgate_budgets.syntax import decode
from tailgate_budgets.writer import toml_duration


def read_text(path: Path) -> str:
    """Empty if there is no such file yet."""
    try:
        return decode(path.read_bytes(), str(path)) if path.exists() else ""
    except OSError as error:
        raise TailgateError(f"{path} cannot be read ({error.strerror}); check the file") from None


def save(path: Path, text: str) -> None:
    """A reader finds the old text or the new, never a part. A text that is no budget is refused."""
    parse(text, path.name, path)
    target = path.resolve()  # a link stays a link
    try:
        with tempfile.TemporaryDirectory(prefix=".tailgate-", dir=target.parent) as folder:
            draft = Path(folder, target.name)
            with draft.open("w", encoding="utf-8", newline="") as file:
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise TailgateError(f"cannot write {path}: {error.strerror}; check its folder") from None


def set_ceilings(path: Path, lines: Sequence[Budget]) -> None:
    """Set ceilings on the duration of one action and its steps, the action's own first."""
    action = lines[0].action
    by_hand = TailgateError(f"{path} is written in a way that cannot be updated; edit it by hand")
    text = read_text(path)
    before = parse(text, path.name, path).actions.get(action, ActionBudget()).lines
    main = main_percentile([*before, *lines])
    try:
        document = tomlkit.parse(text)
        table = _table(_table(document, "actions"), action, exact=True)
        for line in lines:
            _set(table, line, main)
        edited = tomlkit.dumps(document)
        after = parse(edited, path.name, path).actions[action].lines
    except (TOMLKitError, TailgateError):
        raise by_hand from None
    # Nothing else may change, as a bare value would if another percentile came first.
    replaced = {_key(line) for line in lines}
    kept = {line for line in before if _key(line) not in replaced}
    if not kept <= set(after) or not replaced <= set(map(_key, after)):
        raise by_hand
    save(path, edited)


def _key(line: Budget) -> tuple[object, ...]:
    return line.step, line.metric, line.percentile


def _table(parent: Any, name: str, *, exact: bool = False) -> Any:
    key = next((key for key in parent if (key if exact else key.lower()) == name), name)
    if key not in parent:
        is_inline = isinstance(parent, tomlkit.items.InlineTable)
        parent[key] = tomlkit.inline_table() if is_inline else tomlkit.table(name == "actions")
    return parent[key]


def _set(action: Any, line: Budget, main: float) -> None:
    rank, ceiling = line.percentile or MAX, toml_duration(line.target).strip('"')
    table = action
    if line.step is not None:
        steps = _table(action, "steps")
        if not isinstance(earlier := steps.get(line.step), dict):
            if rank == main:
                steps[line.step] = ceiling
                return
            steps[line.step] = tomlkit.inline_table()
            if earlier is not None:
                steps[line.step][percentile_key(main)] = str(earlier)
        table = steps[line.step]
    table[next((key for key in table if percentile_of(key) == rank), percentile_key(rank))] = (
        ceiling
    )
