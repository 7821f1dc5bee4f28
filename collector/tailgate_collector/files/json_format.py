"""What a JSON trace format provides. `formats.FORMATS` lists them."""

from collections.abc import Iterator, Mapping
from typing import ClassVar

from tailgate_collector.decode.rows import Json, Rows
from tailgate_collector.files.json_pieces import Split
from tailgate_collector.files.origin import Origin


class JsonFormat:
    """Reads one file. A document is an object at its top, or within arrays at its top."""

    name: ClassVar[str]
    splits: ClassVar[Mapping[str, Split]] = {}  # where a large document may be cut

    def __init__(self, rows: Rows, origin: Origin) -> None:
        self.rows, self.origin = rows, origin

    def matches(self, document: Json) -> bool:
        raise NotImplementedError

    def summary(self, document: Json) -> str:
        """If the document has only totals, says so and where the requests are."""
        return ""

    def add(self, document: Json) -> None:
        """Raises `DecodeError` if the document is misshapen."""
        raise NotImplementedError

    def finish(self) -> Iterator[None]:
        """Adds what had to wait for the file's end, pausing wherever rows may be taken."""
        return iter(())
