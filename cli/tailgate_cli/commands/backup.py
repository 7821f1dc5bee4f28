from pathlib import Path
from typing import Annotated

from typer import Argument

from tailgate_budgets import TailgateError
from tailgate_cli.options import Db
from tailgate_cli.output.terminal import say


def backup(file: Annotated[Path, Argument(help="The new store to write.")], db: Db = None) -> None:
    """Copy the store as it is at one moment, even while a server is writing it."""
    from tailgate_analysis.text import counted
    from tailgate_server.writing import ServerWriter, open_writer
    from tailgate_sql.files import store_path
    from tailgate_sql.store import back_up

    path, target = store_path(db), file.expanduser().absolute()
    if not path.exists():
        raise TailgateError(f"there is no store at {path}; name one with --db")
    with open_writer(path) as writer:
        if isinstance(writer, ServerWriter):
            spans = writer.back_up(target)
        else:
            spans = back_up(writer.store, target)
    say(f"Copied {path}, with {counted(spans, 'span')}, to {file}.")
