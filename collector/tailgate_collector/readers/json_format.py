"""What a JSON trace format provides. `json_file.FORMATS` lists them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from tailgate_collector.decode.rows import Json, Rows
from tailgate_collector.readers.json_pieces import Split


@dataclass(frozen=True)
class JsonFormat:
    """A document is an object at the top of a file, or within arrays at the top."""

    name: str
    matches: Callable[[Json], bool]
    add: Callable[[Json, Rows], None]  # raises DecodeError if the document is misshapen
    splits: Mapping[str, Split]  # where a large document may be cut
