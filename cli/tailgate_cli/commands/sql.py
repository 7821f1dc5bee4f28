import io
import sys
from typing import Annotated, Literal

from typer import Argument, Option

from tailgate_budgets import TailgateError
from tailgate_cli.options import Output, Reading, reads_store
from tailgate_cli.output.document import show
from tailgate_cli.output.terminal import deliver, warn

_MOST_TABLE_ROWS = 1000


@reads_store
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
    from tailgate_analysis.text import json_rows, spreadsheet_csv
    from tailgate_cli.output.tables import as_table
    from tailgate_sql.query import Query, as_frame

    if format == "parquet" and output is None and sys.stdout.isatty():
        raise TailgateError("Parquet is binary; name a file with --output")
    text = sys.stdin.read().removeprefix("\ufeff") if query == "-" else query
    most = _MOST_TABLE_ROWS + 1 if format in ("table", "markdown") else None
    asked = Query(text, max_rows=most, seconds=timeout)
    frame = as_frame(reading.connect().run(asked, reading.selection()))
    if format == "json":
        deliver(json_rows(frame), output)
    elif format == "csv":
        deliver(spreadsheet_csv(frame), output)
    elif format == "parquet":
        frame.write_parquet(buffer := io.BytesIO())
        deliver(buffer.getvalue(), output)
    else:
        show([as_table(frame.head(_MOST_TABLE_ROWS))], markdown=format == "markdown", output=output)
        if len(frame) > _MOST_TABLE_ROWS:
            warn(f"Only the first {_MOST_TABLE_ROWS:,} rows are shown; --format csv gives all.")
