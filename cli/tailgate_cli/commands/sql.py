import gc
import io
import os
import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from tailgate_budgets import TailgateError
from tailgate_cli.options import Output, Reading
from tailgate_cli.output.terminal import deliver, warn

if TYPE_CHECKING:
    import pyarrow as pa

    from tailgate_sql.query import Query

_MOST_TABLE_ROWS = 1000


def sql(
    reading: Reading,
    query: Annotated[str, Argument(help="One SELECT, or - to read it from standard input.")],
    format: Annotated[
        Literal["table", "json", "csv", "parquet", "markdown"], Option(help="How to show it.")
    ] = "table",
    output: Output = None,
    timeout: Annotated[float, Option(min=0.001, max=300, help="Seconds that it may take.")] = 60,
) -> None:
    """Query the store. The filters choose what budget_status judges; other views are whole."""
    # Most queries take less time than the imports, of which each of these saves about a tenth.
    gc.set_threshold(100_000)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

    from tailgate_cli.output.document import show
    from tailgate_cli.output.tables import as_table
    from tailgate_sql.query import Query

    if format == "parquet" and output is None and sys.stdout.isatty():
        raise TailgateError("Parquet is binary; name a file with --output")
    text = sys.stdin.read().removeprefix("\ufeff") if query == "-" else query
    asked = Query(text, seconds=timeout)
    if format not in ("table", "markdown"):
        deliver(_as_file(_run(reading, asked), format), output)
        return
    result = _run(reading, replace(asked, max_rows=_MOST_TABLE_ROWS + 1))
    show([as_table(result.slice(0, _MOST_TABLE_ROWS))], format, output)
    if len(result) > _MOST_TABLE_ROWS:
        warn(f"Only the first {_MOST_TABLE_ROWS:,} rows are shown; --format csv gives all.")


def _run(reading: Reading, query: "Query") -> "pa.Table":
    """Analysis takes longer to import than most queries to run, so it is used only if needed."""
    from tailgate_sql.query import may_read_computed_view, open_client
    from tailgate_sql.query.memory_cap import capped_for

    with capped_for(query.max_bytes):
        if reading.budgets or may_read_computed_view(query.sql):
            from tailgate_analysis.computed_views import run_query

            return run_query(reading.source(), query, reading.selection())
        return open_client(reading.db, reading.url).run(query)


def _as_file(result: "pa.Table", format: str) -> bytes:
    from tailgate_analysis.text import json_rows, spreadsheet_csv
    from tailgate_sql.query import as_frame

    frame = as_frame(result)
    if format == "json":
        return json_rows(frame)
    if format == "csv":
        return spreadsheet_csv(frame)
    frame.write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()
