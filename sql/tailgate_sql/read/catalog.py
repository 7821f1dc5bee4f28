"""What a store holds: its views, and the names that a reader can choose among."""

from dataclasses import dataclass

from tailgate_analysis.selection.source import Source

_MOST_CHOICES = 500


@dataclass(frozen=True)
class View:
    name: str  # a table macro's has its parameters
    comment: str
    columns: list[tuple[str, str, str]]  # name, type, comment


def views(source: Source) -> list[View]:
    """The public views, then the table macros."""
    columns = source.frame("""
        SELECT table_name, v.comment, column_name, data_type, coalesce(c.comment, '')
        FROM duckdb_columns() AS c JOIN duckdb_views() AS v ON c.table_oid = v.view_oid
        WHERE NOT v.internal AND v.comment IS NOT NULL ORDER BY table_name, column_index
    """)
    found: dict[str, View] = {}
    for name, comment, *column in columns.rows():
        view = found.setdefault(name, View(name, comment, []))
        if tuple(column) not in view.columns:
            view.columns.append((column[0], column[1], column[2]))
    macros = source.frame("""
        SELECT DISTINCT function_name || '(' || array_to_string(parameters, ', ') || ')', comment
        FROM duckdb_functions() WHERE NOT internal AND comment IS NOT NULL ORDER BY 1
    """)
    return [*found.values(), *(View(name, comment, []) for name, comment in macros.rows())]


def step_names(source: Source) -> dict[int, str]:
    """Every step by its id, in the order in which the store first saw them."""
    return dict(source.frame("SELECT step_id, step FROM _steps ORDER BY step_id").rows())


def releases(source: Source) -> list[str]:
    return _newest_first(source, "release")


def environments(source: Source) -> list[str]:
    return _newest_first(source, "environment")


def _newest_first(source: Source, column: str) -> list[str]:
    names = source.frame(f"""
        SELECT {column} FROM requests WHERE {column} IS NOT NULL AND load_run IS NULL
        GROUP BY 1 ORDER BY min(started_at) DESC LIMIT {_MOST_CHOICES}
    """)
    return names.to_series().to_list()
