"""Commands that move data into and out of a store."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from tailgate_budgets import TailgateError
from tailgate_cli.options import BudgetsPath, Db, Reading, SummaryFormat
from tailgate_cli.output.terminal import say, say_error, warn

if TYPE_CHECKING:
    from tailgate_sql.files import Location


def import_(
    files: Annotated[
        list[Path],
        Argument(help="Trace files (plain, gzip or zstd), folders, or - for standard input."),
    ],
    db: Db = None,
    budgets: BudgetsPath = None,
    release: Annotated[str | None, Option(help="Label their requests with this release.")] = None,
    format: SummaryFormat = "table",
) -> None:
    """Read trace files into the store. Their format is detected; repeats change nothing."""
    from tailgate_budgets import load
    from tailgate_cli.files.importing import Import
    from tailgate_cli.output.document import show_json
    from tailgate_sql.files import location

    run = Import(location(db), load(budgets), release)
    run.read_all(files)
    if format == "json":
        show_json(run.summary())
    elif run.files_read:
        for line in run.sentences():
            say(line)
    warn(*run.notes())
    for problem in run.problems:
        say_error(problem)
    raise typer.Exit(2 if run.problems else 0)


def import_scores(
    file: Annotated[
        Path,
        Argument(help="CSV or JSON Lines of trace_id, name and value, or - for standard input."),
    ],
    db: Db = None,
    format: SummaryFormat = "table",
) -> None:
    """Give quality scores to stored requests, by trace id. They replace earlier values."""
    from tailgate_cli.files import scores
    from tailgate_cli.output.document import show_json
    from tailgate_sql.files import location

    result = scores.import_scores(file, location(db))
    if format == "json":
        show_json(vars(result))
    else:
        for line in result.sentences():
            say(line)


def export(
    reading: Reading,
    file: Annotated[Path | None, Argument(help="The Parquet file to write.")] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="The same, as an option.", metavar="FILE")
    ] = None,
) -> None:
    """Write the selected requests' whole traces, or else every span, as Parquet for `import`."""
    from tailgate_analysis.selection import Selection
    from tailgate_analysis.text import counted
    from tailgate_cli.files import exporting
    from tailgate_sql.files import location

    if (path := file or output) is None or (file and output):
        raise TailgateError("name one file to write, as in `tailgate export traces.parquet`")
    exporting.check_destination(path, location(reading.db))
    chosen = None
    if replace(reading.selection(), exact=False) != Selection():
        only_as_told = replace(
            reading, since=reading.since or "all", environment=reading.environment or "all"
        )
        scope = only_as_told.traffic().scope
        warn(*scope.caveats)
        chosen = scope.filter
    count = exporting.export(reading.source(), chosen, path)
    (say if path.is_file() else warn)(f"Wrote {counted(count, 'span')} to {path}.")


def backup(file: Annotated[Path, Argument(help="The new store to write.")], db: Db = None) -> None:
    """Copy the store as it is at one moment, even while a server is writing it."""
    from tailgate_analysis.text import counted
    from tailgate_cli.files import copying
    from tailgate_collector.pipeline import Writer
    from tailgate_server.writing import ServerWriter, open_writer
    from tailgate_sql.store import back_up

    path, target = existing(db), file.expanduser().absolute()
    if not isinstance(path, Path):
        spans = copying.back_up(path, target)
    else:
        with open_writer(path) as writer:
            if isinstance(writer, ServerWriter):
                spans = writer.back_up(target)
            else:
                assert isinstance(writer, Writer)
                spans = back_up(writer.store, target)
    say(f"Copied {path}, with {counted(spans, 'span')}, to {file}.")


def rebuild(db: Db = None, budgets: BudgetsPath = None) -> None:
    """Derive requests and steps from the stored spans again, under the budgets file's rules."""
    from tailgate_analysis.text import counted
    from tailgate_budgets import load
    from tailgate_cli.files.progress import finish_rebuild
    from tailgate_server.writing import open_writer

    rules, path = load(budgets).rules, existing(db)
    with open_writer(path) as writer:
        writer.use_rules(rules, force=True)
        finish_rebuild(writer)
    say(f"Rebuilt {path} under {counted(len(rules), 'rule')}.")


def existing(db: Db) -> "Location":
    from tailgate_sql.files import location

    if not isinstance(path := location(db), Path):
        from tailgate_cluster.lake import Catalog

        Catalog(path.url).latest()
    elif not path.exists():
        raise TailgateError(f"there is no store at {path}; name one with --db")
    return path
