"""How much a reader gathers before it yields, and how it says that a file is not its own."""

CHUNK_SPANS = 50_000
CHUNK_BYTES = 32 * 1024 * 1024


class UnknownFormat(Exception):
    """Nothing in the file is in a format that we read. An argument says what it is instead."""
