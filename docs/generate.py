"""Rewrites the generated half of each reference page. Run it with `make docs`."""

import tempfile
from contextlib import closing
from pathlib import Path
from typing import Literal, get_args, get_origin

import typer

from tailgate_cli.main import app
from tailgate_sql.store import Store

DOCS = Path(__file__).parent
MARK = "<!-- Generated below this line by `make docs`. -->\n"


def table(headers, rows):
    lines = [headers, ["---"] * len(headers), *rows]
    return "\n".join(
        "| " + " | ".join(c.replace("|", r"\|") for c in line) + " |" for line in lines
    )


def sql_reference():
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Store.open(Path(folder, "s.db"))) as store,
    ):
        views = store.execute(
            "SELECT view_name, comment FROM duckdb_views() "
            "WHERE NOT internal AND view_name[1] != '_' ORDER BY view_oid"
        )
        for view, comment in views.rows():
            columns = store.execute(
                "SELECT '`' || column_name || '`', "
                "replace(data_type, 'TIMESTAMP WITH TIME ZONE', 'TIMESTAMPTZ'), comment "
                "FROM duckdb_columns() WHERE table_name = ? ORDER BY column_index",
                [view],
            )
            yield f"## `{view}`\n\n{comment}"
            yield table(["Column", "Type", "Meaning"], columns.rows())
        macros = store.execute(
            "SELECT format('`{}({})`', function_name, array_to_string(parameters, ', ')), comment "
            "FROM duckdb_functions() WHERE NOT internal AND function_name[1] != '_' ORDER BY ALL"
        )
        yield "## Table macros"
        yield table(["Macro", "Gives"], macros.rows())


def option_row(parameter):
    annotation = parameter.type_descriptor.annotation
    choices = get_args(annotation) if get_origin(annotation) is Literal else ()
    value = "" if getattr(parameter, "is_flag", False) else "|".join(choices) or parameter.metavar
    names = ", ".join([*parameter.opts, *parameter.secondary_opts])
    shown = getattr(parameter, "show_default", None)
    default = shown if isinstance(shown, str) else parameter.default
    default = "" if default is None or default is False else str(default)
    return [f"`{names} {value or ''}".rstrip() + "`", parameter.help, default]


def command_reference():
    commands = typer.main.get_command(app).commands
    headers = ["Option", "Meaning", "Default"]
    reading = [option_row(p) for p in commands["sql"].params]
    reading = reading[[row[0] for row in reading].index("`--db PATH`") :]
    yield "## Options of every command that reads"
    yield table(headers, reading)
    for name, command in commands.items():
        rows = [option_row(parameter) for parameter in command.params]
        reads = all(row in rows for row in reading)
        yield f"## `tailgate {name}`\n\n{command.help}" + " Takes the reading options." * reads
        yield table(headers, [row for row in rows if not (reads and row in reading)])


def pages():
    for name, generate in (("sql.md", sql_reference), ("commands.md", command_reference)):
        written = (DOCS / name).read_text("utf-8").partition(MARK)[0]
        yield DOCS / name, f"{written}{MARK}\n" + "\n\n".join(generate()) + "\n"


if __name__ == "__main__":
    for path, text in pages():
        path.write_text(text, "utf-8")
