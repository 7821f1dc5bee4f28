"""Brings stored steps in line with new rules, and shows how far that is."""

from tailgate_cli.output.terminal import progress_bar
from tailgate_collector.pipeline.writer import Writer
from tailgate_server.writing import ServerWriter


def finish_rebuild(writer: Writer | ServerWriter) -> None:
    if (done := writer.rebuild_some()) is None:
        return
    with progress_bar() as progress:
        task = progress.add_task("Rebuilding steps", total=1)
        while done is not None:
            progress.update(task, completed=done)
            done = writer.rebuild_some()
