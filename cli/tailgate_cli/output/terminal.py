"""Results go to stdout; progress and warnings to stderr. Names from data are only ever text."""

import logging
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from tailgate_budgets import TailgateError

if TYPE_CHECKING:
    from rich.console import Console

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_WIDTH_IN_A_PIPE = 200


def console(*, stderr: bool = False) -> "Console":
    from rich.console import Console  # not at the top, so that help is quick

    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else _WIDTH_IN_A_PIPE
    return Console(file=stream, width=width, markup=False, highlight=False, emoji=False)


def printable(text: str) -> str:
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def say(message: str, style: str = "") -> None:
    console().print(printable(message), style=style, soft_wrap=True)


def warn(*messages: str) -> None:
    for message in messages:
        console(stderr=True).print(printable(message), style="yellow", soft_wrap=True)


def say_error(message: str) -> None:
    target = console(stderr=True)
    target.print("Error: ", style="bold red", end="")
    target.print(printable(" ".join(message.splitlines())), soft_wrap=True)


def deliver(document: str | bytes, output: Path | None) -> None:
    """Write a finished document to `output`, or to stdout."""
    content = document.encode() if isinstance(document, str) else document
    if output is None:
        sys.stdout.flush()
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
        return
    try:
        output.write_bytes(content)
    except OSError as error:
        raise TailgateError(f"cannot write {output}: {error.strerror}; name another file") from None


class LogToTerminal(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warn(*self.format(record).splitlines())
