"""Keeps a server's memory from growing with its store.

DuckDB caches every block that it writes or reads until its whole memory limit is taken. The
operating system caches the file as well, so most of that is better left free for queries.
"""

from contextlib import suppress

import duckdb

from tailgate_sql.files import memory_limit
from tailgate_sql.store.writing import Store
from tailgate_sql.text import literal

_MOST_OF_LIMIT = 0.08
_USAGE = """
    SELECT sum(memory_usage_bytes)::BIGINT,
        sum(memory_usage_bytes) FILTER (tag IN ('BASE_TABLE', 'OVERFLOW_STRINGS'))::BIGINT,
        parse_formatted_bytes(current_setting('memory_limit'))
    FROM duckdb_memory()
"""


def evict(store: Store) -> None:
    """Only a lower limit evicts blocks, so it is lowered for a moment when no query runs."""
    used, cached, limit = store.execute(_USAGE).row(0)
    if cached <= (most := limit * _MOST_OF_LIMIT):
        return
    with store.client.alone(0, interrupt=False) as is_alone, suppress(duckdb.OutOfMemoryException):
        if is_alone:
            try:
                store.execute(f"SET memory_limit = '{used - cached + most / 2:.0f}B'")
            finally:
                store.execute(f"SET memory_limit = {literal(memory_limit())}")
