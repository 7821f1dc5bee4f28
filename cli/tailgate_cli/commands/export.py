from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tailgate_budgets import TailgateError
from tailgate_cli.options import Reading, reads_store
from tailgate_cli.output.terminal import say, warn


@reads_store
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
    from tailgate_sql.files import store_path

    if (path := file or output) is None or (file and output):
        raise TailgateError("name one file to write, as in `tailgate export traces.parquet`")
    exporting.check_destination(path, store_path(reading.db))
    chosen = None
    if reading.selection() != Selection():
        only_as_told = replace(
            reading, since=reading.since or "all", environment=reading.environment or "all"
        )
        scope = only_as_told.traffic().scope
        warn(*scope.caveats)
        chosen = scope.filter
    count = exporting.export(reading.connect().source, chosen, path)
    (say if path.is_file() else warn)(f"Wrote {counted(count, 'span')} to {path}.")
