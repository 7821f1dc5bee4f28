"""Progress bars for long writes."""

import sys

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from tailgate_cli.output.terminal import console
from tailgate_server.writing import AnyWriter


def progress_bar() -> Progress:
    """Where stderr is no terminal, each bar is written once, when it ends."""
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        console=console(stderr=True),
        transient=sys.stderr.isatty(),
        redirect_stdout=False,
    )


def finish_rebuild(writer: AnyWriter) -> None:
    if (done := writer.rebuild_some()) is None:
        return
    with progress_bar() as progress:
        task = progress.add_task("Rebuilding steps", total=1)
        while done is not None:
            progress.update(task, completed=done)
            done = writer.rebuild_some()
