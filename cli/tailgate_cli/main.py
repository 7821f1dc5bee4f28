"""The `tailgate` command. Commands import the heavy parts themselves, so help is instant."""

import io
import logging
import os
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from tailgate_budgets import TailgateError
from tailgate_cli.commands import (
    backup,
    check,
    compare,
    demo,
    export,
    import_files,
    import_scores,
    init,
    load,
    pareto,
    rebuild,
    regressions,
    report,
    run,
    serve,
    sql,
    try_alerts,
    whatif,
)
from tailgate_cli.output.terminal import LogToTerminal, say_error

BAD_INPUT = 2

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (
    demo.demo,
    serve.serve,
    import_files.import_,
    init.init,
    report.report,
    check.check,
    run.run,
    load.load,
    compare.compare,
    regressions.regressions,
    whatif.whatif,
    pareto.pareto,
    sql.sql,
    export.export,
    backup.backup,
    rebuild.rebuild,
):
    # Options after the program that `run` is given are that program's.
    settings = {"allow_interspersed_args": command is not run.run}
    app.command(command.__name__.rstrip("_"), context_settings=settings)(command)
app.command("import-scores")(import_scores.import_scores)
app.command("test-alerts")(try_alerts.try_alerts)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"tailgate {version('tailgate')}")
        raise typer.Exit


@app.callback()
def tailgate(
    _: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    """Latency budgets for LLM and RAG applications. Start with `tailgate demo`."""


def main() -> None:
    logging.getLogger("tailgate").handlers = [LogToTerminal()]
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal may lack a character of some name
        sys.stdout.reconfigure(errors="replace")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    try:
        app()
    except TailgateError as error:
        say_error(str(error))
        sys.exit(BAD_INPUT)
