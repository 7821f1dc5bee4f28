"""Changes a budgets file in place, keeping its comments and its order."""

import os
import shutil
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from tailgate.internal import percentile_of
from tailgate_budgets.errors import TailgateError
from tailgate_budgets.files import parse, parse_alone
from tailgate_budgets.model import (
    MAX,
    ActionBudget,
    Budget,
    Budgets,
    main_percentile,
    percentile_key,
)
from tailgate_budgets.syntax import decode
from tailgate_budgets.writer import toml_duration

# These send the server's secrets or links elsewhere, or decide what it deletes and stores.
_SERVER_SETTINGS = ("alerts", "dashboard_url", "trace_url", "retention", "drop_attributes")
_saving = threading.Lock()


def read_text(path: Path) -> str:
    """Empty if there is no such file yet."""
    try:
        return decode(path.read_bytes(), str(path)) if path.exists() else ""
    except OSError as error:
        raise TailgateError(f"{path} cannot be read ({error.strerror}); check the file") from None


def check_includes(text: str, name: str, in_force: Budgets) -> None:
    """For a text from a browser, before `parse`, whose errors quote the files that it reads."""
    if not set(parse_alone(text, name).include) <= set(in_force.include):
        raise TailgateError(f"{name}: `include` cannot be added to here; edit it on the server")


def check_settings(budgets: Budgets, in_force: Budgets) -> None:
    """A text from a browser may not change what the server itself does."""
    changed = [key for key in _SERVER_SETTINGS if getattr(budgets, key) != getattr(in_force, key)]
    if changed:
        keys = ", ".join(f"`{key}`" for key in changed)
        raise TailgateError(
            f"this would change {keys}, which only an edit on the server may do; copy that part "
            "from the file as it is, or download this text"
        )


def save(path: Path, text: str, replaces: str | None = None) -> None:
    """A reader finds the old text or the new, never a part. A text that is no budget is refused.

    `replaces` is what `read_text` gave when the edit began. A file that now differs is kept.
    """
    parse(text, path.name, path)
    target = path.resolve()  # a link stays a link
    if target.exists() and not os.access(target, os.W_OK):
        raise TailgateError(f"{path} is read-only; make it writable first")
    try:
        with tempfile.TemporaryDirectory(prefix=".tailgate-", dir=target.parent) as folder:
            draft = Path(folder, target.name)
            with draft.open("w", encoding="utf-8", newline="") as file:
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            with _saving:
                if replaces is not None and read_text(path) != replaces:
                    raise TailgateError(f"{path} has changed meanwhile; redo the edit on it")
                draft.replace(target)
    except OSError as error:
        raise TailgateError(f"cannot write {path}: {error.strerror}; check its folder") from None


def set_ceilings(path: Path, lines: Sequence[Budget]) -> None:
    """Set ceilings on the duration of one action or segment and its steps, its own first."""
    action, segment = lines[0].action, lines[0].segment
    by_hand = TailgateError(f"{path} is written in a way that cannot be updated; edit it by hand")
    text = read_text(path)
    before = parse(text, path.name, path).actions.get(action, ActionBudget()).all_lines()
    main = main_percentile(line for line in (*before, *lines) if line.segment == segment)
    try:
        document = tomlkit.parse(text)
        table = _table(_table(document, "actions"), action, exact=True)
        if segment is not None:
            table = _table(_table(table, "segments"), segment, exact=True)
        for line in lines:
            _set(table, line, main)
        edited = tomlkit.dumps(document)
        after = parse(edited, path.name, path).actions[action].all_lines()
    except (TOMLKitError, TailgateError):
        raise by_hand from None
    # Nothing else may change, as a bare value would if another percentile came first.
    replaced = {_key(line) for line in lines}
    kept = {line for line in before if _key(line) not in replaced}
    if not kept <= set(after) or not replaced <= set(map(_key, after)):
        raise by_hand
    save(path, edited, text)


def _key(line: Budget) -> tuple[object, ...]:
    return line.segment, line.step, line.metric, line.percentile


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
