"""Results go to stdout; progress and warnings to stderr. Names from data are only ever text."""

import logging
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.text import Text

from tailgate_budgets import TailgateError

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_WIDTH_IN_A_PIPE = 200


def console(*, stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else _WIDTH_IN_A_PIPE
    return Console(file=stream, width=width, markup=False, highlight=False, emoji=False)


def printable(text: str) -> str:
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def say(message: str, style: str = "") -> None:
    console().print(Text(printable(message), style), soft_wrap=True)


def warn(*messages: str) -> None:
    for message in messages:
        console(stderr=True).print(Text(printable(message), "yellow"), soft_wrap=True)


def say_error(message: str) -> None:
    line = Text.assemble(("Error: ", "bold red"), printable(" ".join(message.splitlines())))
    console(stderr=True).print(line, soft_wrap=True)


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


def deliver(chunks: str | bytes | Iterable[bytes], output: Path | None) -> None:
    """Write a finished document to `output`, or to stdout."""
    chunks = chunks.encode() if isinstance(chunks, str) else chunks
    chunks = [chunks] if isinstance(chunks, bytes) else chunks
    if output is None:
        sys.stdout.flush()
        sys.stdout.buffer.writelines(chunks)
        sys.stdout.buffer.flush()
        return
    try:
        with output.open("wb") as file:
            file.writelines(chunks)
    except OSError as error:
        raise TailgateError(f"cannot write {output}: {error.strerror}; name another file") from None


class LogToTerminal(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warn(*self.format(record).splitlines())
