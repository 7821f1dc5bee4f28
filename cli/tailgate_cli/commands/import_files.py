from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from tailgate_budgets import load
from tailgate_cli.options import BudgetsPath, Db
from tailgate_cli.output.terminal import deliver, say, say_error, warn


def import_(
    files: Annotated[
        list[Path],
        Argument(help="Trace files (plain, gzip or zstd), folders, or - for standard input."),
    ],
    db: Db = None,
    budgets: BudgetsPath = None,
    release: Annotated[str | None, Option(help="Label their requests with this release.")] = None,
    format: Annotated[Literal["table", "json"], Option(help="How to show the summary.")] = "table",
) -> None:
    """Read trace files into the store. Their format is detected; repeats change nothing."""
    from tailgate_analysis.text import as_json
    from tailgate_cli.files.importing import Import
    from tailgate_sql.files import store_path

    run = Import(store_path(db), load(budgets), release)
    run.read_all(files)
    if format == "json":
        deliver(as_json(run.summary()), None)
    elif run.files_read:
        for line in run.sentences():
            say(line)
    warn(*run.notes())
    for problem in run.problems:
        say_error(problem)
    raise typer.Exit(2 if run.problems else 0)
