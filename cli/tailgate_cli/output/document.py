"""A result made of sentences and tables, which can be shown in a terminal or as Markdown."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from tailgate_cli.output.terminal import console, deliver, printable

_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|~&$!#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")


@dataclass(frozen=True)
class Styled:
    text: str
    style: str


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Table:
    headers: Sequence[str]
    rows: Sequence[Sequence[str | Styled]]
    numeric: Sequence[str] = ()  # the headers of columns to align right


Block = str | Styled | Heading | Table


def show(blocks: Sequence[Block], format: str = "table", output: Path | None = None) -> None:
    if format == "markdown":
        deliver(as_markdown(blocks), output)
    elif output:
        text = io.StringIO()
        _print(blocks, Console(file=text, width=200))
        deliver(text.getvalue(), output)
    else:
        _print(blocks, console())


def show_json(value: object, output: Path | None = None) -> None:
    from tailgate_analysis.text import as_json  # not at the top, since `sql` does without Polars

    deliver(as_json(value), output)


def _print(blocks: Sequence[Block], target: Console) -> None:
    for index, block in enumerate(blocks):
        if isinstance(block, Table):
            target.print(_rich_table(block))
        elif isinstance(block, Heading):
            if index:
                target.line()
            target.print(Text(printable(block.text), "bold"), soft_wrap=True)
        else:
            target.print(_rich_text(block), soft_wrap=True)


def _rich_text(cell: str | Styled) -> Text:
    if isinstance(cell, Styled):
        return Text(printable(cell.text), cell.style)
    return Text(printable(cell))


def _rich_table(table: Table) -> RichTable:
    drawn = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for header in table.headers:
        justify = "right" if header in table.numeric else "left"
        drawn.add_column(_rich_text(header), justify=justify, overflow="fold")  # type: ignore[arg-type]
    for row in table.rows:
        drawn.add_row(*map(_rich_text, row))
    return drawn


def as_markdown(blocks: Sequence[Block]) -> str:
    return "\n\n".join(map(_markdown_block, blocks)) + "\n"


def _markdown_block(block: Block) -> str:
    if isinstance(block, Heading):
        return f"### {_markdown_text(block.text)}"
    if not isinstance(block, Table):
        return _markdown_text(block)
    alignment = ["---:" if header in block.numeric else "---" for header in block.headers]
    header, *rows = (map(_markdown_text, row) for row in (block.headers, *block.rows))
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, alignment, *rows))


def _markdown_text(cell: str | Styled) -> str:
    text = _MARKDOWN_SYNTAX.sub(r"\\\g<0>", printable(cell if isinstance(cell, str) else cell.text))
    return f"**{text}**" if isinstance(cell, Styled) and "bold" in cell.style else text
