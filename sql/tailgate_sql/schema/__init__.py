"""Installs the tables and views that the .sql files beside this one define."""

import re
from hashlib import sha256
from importlib.resources import files

from duckdb import DuckDBPyConnection

from tailgate_sql.text import literal

FORMAT = 2

_VIEWS = files(__name__).joinpath("views.sql").read_text("utf-8")
VIEWS_DIGEST = sha256(_VIEWS.encode()).hexdigest()[:16]

_DEFINITION = re.compile(r"(?m)^(?:-- (.*)\n)?CREATE (VIEW|MACRO) (\w+)((?s:.*?));$")
_COLUMN_COMMENT = re.compile(r"(?m)(\w+),?  -- (.*)$")
_WORD = re.compile(r"\w+")
_READS_CATALOG = re.compile(r"(?i)duckdb_|information_schema|pg_|sqlite_|\bshow\b")

MACROS = frozenset(name for _, kind, name, _ in _DEFINITION.findall(_VIEWS) if kind == "MACRO")


def create_tables(connection: DuckDBPyConnection) -> None:
    connection.execute(files(__name__).joinpath("tables.sql").read_text("utf-8"))
    connection.execute("INSERT INTO _meta VALUES ('format', ?)", [str(FORMAT)])


def lend_views(connection: DuckDBPyConnection, sql: str) -> None:
    """Give a reader today's definitions, as temporary ones, of the views that `sql` needs."""
    if _READS_CATALOG.search(sql):
        install_views(connection, temporary=True)
        return
    words, needed = set(_WORD.findall(sql.lower())), []
    for _, kind, name, body in reversed(_DEFINITION.findall(_VIEWS)):
        if name in words:
            words.update(_WORD.findall(re.sub("--.*", "", body)))
            needed.append(f"CREATE TEMP {kind} {name}{body}")
    for statement in reversed(needed):
        connection.execute(statement)


def install_views(connection: DuckDBPyConnection, *, temporary: bool = False) -> None:
    columns: dict[str, dict[str, str]] = {}
    for comment, kind, name, body in _DEFINITION.findall(_VIEWS):
        connection.execute(f"CREATE OR REPLACE {'TEMP' if temporary else ''} {kind} {name}{body}")
        source = re.search(r"\bFROM (\w+)(?: WHERE [\w. ]+)?$", body)
        inherited = columns.get(source[1], {}) if source else {}
        columns[name] = inherited | dict(_COLUMN_COMMENT.findall(body))
        if name.startswith("_"):
            continue
        target = "VIEW" if kind == "VIEW" else "MACRO TABLE"
        connection.execute(f"COMMENT ON {target} {name} IS {literal(comment)}")
        for column, meaning in columns[name].items() if kind == "VIEW" else ():
            connection.execute(f'COMMENT ON COLUMN {name}."{column}" IS {literal(meaning)}')
