"""Commands that move data between a store and a lake, and that look after a lake."""

import os
from typing import TYPE_CHECKING, Annotated

from typer import Option

from tailgate_budgets import TailgateError
from tailgate_cli.options import BudgetsPath, Lake, StorePath
from tailgate_cli.output.terminal import say

if TYPE_CHECKING:
    from tailgate_sql.files import LakeUrl


def _lake(typed: str | None) -> "LakeUrl":
    from tailgate_sql.files import LakeUrl

    if not (url := typed or os.environ.get("TAILGATE_LAKE")):
        raise TailgateError("name the lake with --lake, as a folder or s3://bucket/prefix")
    return LakeUrl.parse(url)


def push(db: StorePath = None, lake: Lake = None, budgets: BudgetsPath = None) -> None:
    """Copy a store into a lake. If it is cut short, the same command carries on."""
    from tailgate_budgets import load
    from tailgate_cli.commands.store import existing
    from tailgate_cli.files import copying
    from tailgate_sql.files import store_path

    target = _lake(lake)
    source = existing(store_path(db))
    say(copying.copy(source, target, load(budgets)).sentence(source, target))


def pull(
    lake: Lake = None,
    db: StorePath = None,
    since: Annotated[
        str | None, Option(help="An age such as 2h, or a date.", metavar="TIME")
    ] = None,
    until: Annotated[str | None, Option(help="An age or a date.", metavar="TIME")] = None,
    budgets: BudgetsPath = None,
) -> None:
    """Copy a lake, or a window of it, into a store. If it is cut short, it carries on likewise."""
    from tailgate_budgets import load
    from tailgate_cli.commands.store import existing
    from tailgate_cli.files import copying
    from tailgate_sql.files import store_path

    source, target = existing(_lake(lake)), store_path(db)
    say(copying.copy(source, target, load(budgets), since, until).sentence(source, target))


def maintain(lake: Lake = None, budgets: BudgetsPath = None) -> None:
    """Store what waits in a lake's journal, and run its retention, compaction and vacuum now."""
    from tailgate_budgets import load
    from tailgate_cli.commands.store import existing
    from tailgate_cli.files.progress import progress_bar
    from tailgate_cluster.writing import open_writer

    existing(place := _lake(lake))
    with open_writer(place, load(budgets)) as writer, progress_bar() as progress:

        def report(job: str, done: int, total: int) -> None:
            name = job.capitalize()
            known = (each.id for each in progress.tasks if each.description == name)
            task = next(known, None)
            task = progress.add_task(name) if task is None else task
            progress.update(task, completed=done if total else 1, total=total or 1)

        writer.maintain(report)
    say(f"{place} is up to date.")
