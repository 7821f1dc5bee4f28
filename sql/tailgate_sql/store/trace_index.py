"""Sorts older traces by a key of their ids, so that finding one reads few of the others.

Two runs of a like size become one, so there are about as many runs as the traces have doublings.
The index only suggests batches: an entry may be out of date, or be another trace's.
"""

import json

import polars as pl

from tailgate_sql.store.database import Database
from tailgate_sql.text import literals

_INDEXED, _RUNS = "indexed_batches", "index_runs"
_LONGEST_RUN = 4_000_000  # sorting one holds up ingest


def extend(store: Database, fewest: int) -> bool:
    """Add some traces, if at least so many are not in it. Say whether it did."""
    after = int(store.setting(_INDEXED) or 0)
    size, last = store.execute(f"""
        SELECT coalesce(sum(size), 0)::BIGINT, max(batch) FROM (
            FROM (SELECT batch, count(*) AS size FROM _traces WHERE batch > {after} GROUP BY batch)
            QUALIFY sum(size) OVER (ORDER BY batch) - size < {_LONGEST_RUN}
        )
    """).row(0)
    if size < fewest:
        return False
    runs = json.loads(store.setting(_RUNS) or "[]")  # the batch before each, and its size
    while runs and runs[-1][1] < min(1.5 * size, _LONGEST_RUN - size):
        after, earlier = runs.pop()
        size += earlier
    with store.transaction():
        store.execute(f"DELETE FROM _trace_index WHERE batch > {after}")
        store.execute(f"""
            INSERT INTO _trace_index
            SELECT _trace_key(trace_hi, trace_lo) AS key, batch FROM _traces
            WHERE batch > {after} AND batch <= {last} ORDER BY key
        """)
        store.set_setting(_RUNS, json.dumps([*runs, (after, size)]))
        store.set_setting(_INDEXED, str(last))
    return True


def likely_batches(store: Database, traces: pl.DataFrame) -> list[str]:
    """Conditions for distinct batches, among which are all that hold any of these traces."""
    if not (indexed := int(store.setting(_INDEXED) or 0)):
        return ["true"]
    keys = "SELECT _trace_key(trace_hi, trace_lo) AS key FROM incoming"
    found = store.execute(
        f"SELECT DISTINCT batch FROM _trace_index SEMI JOIN ({keys}) USING (key)", incoming=traces
    )
    return [f"batch > {indexed}", *[f"batch IN ({literals(found['batch'])})"] * bool(len(found))]


def restart(store: Database) -> None:
    """For a rebuild, which moves most traces to another batch."""
    store.execute("DELETE FROM _trace_index")
    store.execute(f"DELETE FROM _meta WHERE key IN ('{_INDEXED}', '{_RUNS}')")
