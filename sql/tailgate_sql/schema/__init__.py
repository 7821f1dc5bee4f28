"""Installs the tables and views that the .sql files beside this one define."""

import re
from collections.abc import Container
from hashlib import sha256
from importlib.resources import files

from duckdb import DuckDBPyConnection

from tailgate_sql.text import literal

FORMAT = 2
LAKE = "lake"  # a setting that only a serving store has
HISTORY = "findings"  # the setting that has the regressions which a server found

_VIEWS = files(__name__).joinpath("views.sql").read_text("utf-8")
VIEWS_DIGEST = sha256(_VIEWS.encode()).hexdigest()[:16]

_DEFINITION = re.compile(r"(?m)^(?:-- (.*)\n)?CREATE (VIEW|MACRO) (\w+)((?s:.*?));$")
_COLUMN_COMMENT = re.compile(r"(?m)(\w+),?  -- (.*)$")
_WORD = re.compile(r"\w+")
_READS_CATALOG = re.compile(r"(?i)duckdb_|information_schema|pg_|sqlite_|\bshow\b")

MACROS = frozenset(name for _, kind, name, _ in _DEFINITION.findall(_VIEWS) if kind == "MACRO")


def table_definitions() -> dict[str, str]:
    """The statement that creates each table, by its name."""
    text = files(__name__).joinpath("tables.sql").read_text("utf-8")
    return {found[1]: found[0] for found in re.finditer(r"(?ms)^CREATE TABLE (\w+).*?;$", text)}


def request_columns() -> set[str]:
    """The names of the columns of `_request_rows`."""
    (body,) = (body for *_, name, body in _DEFINITION.findall(_VIEWS) if name == "_rows_of")
    return set(re.findall(r"(?m)^    .*?(\w+),?(?:  -- .*)?$", body))


def create_tables(connection: DuckDBPyConnection) -> None:
    connection.execute("\n".join(table_definitions().values()))
    connection.execute("INSERT INTO _meta VALUES ('format', ?)", [str(FORMAT)])


def lend_views(connection: DuckDBPyConnection, sql: str, given: Container[str] = ()) -> None:
    """Give a reader today's definitions, as temporary ones, of the views that `sql` needs.

    Those that are `given` are there already.
    """
    if _READS_CATALOG.search(sql):
        install_views(connection, temporary=True, given=given)
        return
    for statement in _behind(sql, given)[0]:
        connection.execute(statement)


def names_behind(sql: str, given: Container[str] = ()) -> set[str]:
    """Its words and those of the views that it uses, among which is every table that it reads."""
    return _behind(_VIEWS if _READS_CATALOG.search(sql) else sql, given)[1]


def _behind(sql: str, given: Container[str]) -> tuple[list[str], set[str]]:
    words, needed = set(_WORD.findall(sql.lower())), []
    for _, kind, name, body in reversed(_DEFINITION.findall(_VIEWS)):
        if name in words and name not in given:
            words.update(_WORD.findall(re.sub("--.*", "", body)))
            needed.append(f"CREATE TEMP {kind} {name}{body}")
    return needed[::-1], words


def install_views(
    connection: DuckDBPyConnection, *, temporary: bool = False, given: Container[str] = ()
) -> None:
    columns: dict[str, dict[str, str]] = {}
    for comment, kind, name, body in _DEFINITION.findall(_VIEWS):
        if name not in given:
            connection.execute(f"CREATE OR REPLACE {'TEMP' * temporary} {kind} {name}{body}")
        source = re.search(r"\bFROM (\w+)(?:\('\w+'\)| (?:WHERE|LEFT JOIN) [\w. =()]+)?$", body)
        inherited = columns.get(source[1], {}) if source else {}
        columns[name] = inherited | dict(_COLUMN_COMMENT.findall(body))
        if name.startswith("_"):
            continue
        target = "VIEW" if kind == "VIEW" else "MACRO TABLE"
        connection.execute(f"COMMENT ON {target} {name} IS {literal(comment)}")
        for column, meaning in columns[name].items() if kind == "VIEW" else ():
            connection.execute(f'COMMENT ON COLUMN {name}."{column}" IS {literal(meaning)}')
