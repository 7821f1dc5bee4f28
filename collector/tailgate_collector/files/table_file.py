"""CSV, and Parquet that other tools wrote. A row is a document of a known format, or plain."""

from collections.abc import Callable, Iterable, Iterator

from tailgate_collector.decode.errors import DecodeError
from tailgate_collector.decode.rows import Json
from tailgate_collector.files.documents import Documents
from tailgate_collector.files.formats.plain_columns import is_header
from tailgate_collector.files.formats.plain_table import PlainTable
from tailgate_collector.files.origin import Origin
from tailgate_collector.files.source import Source, lines
from tailgate_collector.files.text import BadTable, Table, read_table
from tailgate_collector.span_table import Decoded

Record = tuple[str, Json]  # where it stands, and its values by heading


def matches(head: str) -> bool:
    return read_table(head, is_header).header is not None


def read_csv(source: Source, origin: Origin) -> Iterator[Decoded]:
    table = read_table(lines(source), is_header)
    headings = table.header[1] if table.header else []
    return read(headings, _records(table, headings), origin)


def read(headings: list[str], records: Iterable[Record], origin: Origin) -> Iterator[Decoded]:
    """Raises `BadTable` at the first thing that is ambiguous."""
    documents = Documents(origin)
    add: Callable[[Json], None] = documents.add
    if not documents.format_of(dict.fromkeys(headings)):
        add = PlainTable(documents.rows, origin, headings).add
    for place, record in records:
        try:
            add(record)
        except (BadTable, DecodeError) as error:
            raise BadTable(f"{place}: {error}") from None
        yield from documents.full_chunk()
    yield from documents.finish()


def _records(table: Table, headings: list[str]) -> Iterator[Record]:
    for line, cells in table.rows:
        if cells != headings:  # joined files repeat their header
            padded = table.padded((line, cells))
            yield (
                f"line {line:,}",
                {key: cell or None for key, cell in zip(headings, padded, strict=True)},
            )
