"""The `tailgate` command."""

import atexit
import gc
import io
import logging
import os
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from tailgate_budgets import TailgateError
from tailgate_budgets.versions import check_sdk_version
from tailgate_cli.commands import (
    allocate,
    budgets,
    changes,
    doctor,
    gate,
    lake,
    load,
    pareto,
    serving,
    sql,
    store,
    whatif,
)
from tailgate_cli.options import with_groups
from tailgate_cli.output.terminal import LogToTerminal, say_error
from tailgate_sql.lingering import lingering

BAD_INPUT = 2

COMMANDS: dict[str, Any] = {
    "demo": serving.demo,
    "serve": serving.serve,
    "import": store.import_,
    "doctor": doctor.doctor,
    "init": budgets.init,
    "report": budgets.report,
    "check": gate.check,
    "run": gate.run,
    "load": load.load,
    "compare": changes.compare,
    "regressions": changes.regressions,
    "whatif": whatif.whatif,
    "allocate": allocate.allocate,
    "pareto": pareto.pareto,
    "sql": sql.sql,
    "mcp": serving.mcp,
    "export": store.export,
    "backup": store.backup,
    "rebuild": store.rebuild,
    "push": lake.push,
    "pull": lake.pull,
    "maintain": lake.maintain,
    "import-scores": store.import_scores,
    "test-alerts": serving.test_alerts,
}


class _Commands(TyperGroup):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        """As plain text, since Rich takes longer to import than the rest of the program."""
        page = ctx.make_formatter()
        self.format_usage(ctx, page)
        self.format_help_text(ctx, page)
        with page.section("Options"):
            page.write_dl(
                [(each.opts[0], getattr(each, "help", "")) for each in self.get_params(ctx)]
            )
        with page.section("Commands"):
            page.write_dl([(name, command.help) for name, command in self.commands.items()])
        typer.echo(page.getvalue(), nl=False)  # Typer expects help to print itself


app = typer.Typer(
    cls=_Commands, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)
for name, command in COMMANDS.items():
    # Options after the program that `run` is given are that program's.
    settings = {"allow_interspersed_args": name != "run"}
    app.command(name, context_settings=settings)(with_groups(command))


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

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
    atexit.register(gc.freeze)  # the last collection would walk every object of every library
    logging.getLogger("tailgate").handlers = [LogToTerminal()]
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal may lack a character of some name
        sys.stdout.reconfigure(errors="replace")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    try:
        check_sdk_version()
        with lingering.allowed():
            app()
    except TailgateError as error:
        say_error(str(error))
        sys.exit(BAD_INPUT)
