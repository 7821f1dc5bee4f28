from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from tailgate_cli.options import Db
from tailgate_cli.output.terminal import deliver, say


def import_scores(
    file: Annotated[
        Path,
        Argument(help="CSV or JSON Lines of trace_id, name and value, or - for standard input."),
    ],
    db: Db = None,
    format: Annotated[Literal["table", "json"], Option(help="How to show the summary.")] = "table",
) -> None:
    """Give quality scores to stored requests, by trace id. They replace earlier values."""
    from tailgate_analysis.text import as_json
    from tailgate_cli.files import scores as score_import
    from tailgate_sql.files import store_path

    result = score_import.import_scores(file, store_path(db))
    if format == "json":
        deliver(as_json(vars(result)), None)
    else:
        for line in result.sentences():
            say(line)
