"""Keeps each distinct text of large values once, apart from the rows that have it."""

import numpy as np
import polars as pl

from tailgate_sql.schema import large_values
from tailgate_sql.schema.large_values import Split
from tailgate_sql.store.database import ROW_GROUP, Database

_SPAN = ["trace_hi", "trace_lo", "span_id"]
_NEXT_ID = "next_value"
_UNUSED = """
    DELETE FROM _value_ids WHERE value_id NOT IN (
        SELECT value_id FROM _spans WHERE value_id IS NOT NULL
        UNION SELECT value_id FROM _requests WHERE value_id IS NOT NULL
    ) RETURNING value_id
"""


def save(store: Database, split: Split) -> None:
    if not split.texts:
        return
    store.execute(
        "INSERT INTO _large_keys FROM incoming ANTI JOIN _large_keys USING (key)",
        incoming=pl.Series("key", sorted(split.keys), pl.String).to_frame(),
    )
    digests = pl.Series("digest", list(split.texts), pl.UInt64)
    new = digests.filter(_ids(store, digests).is_null())
    if new.is_empty():
        return
    texts = pl.Series("value", [split.texts[digest] for digest in new])
    lengths = texts.str.len_bytes().cast(pl.Int64)
    rows = lengths.to_numpy() // large_values.BYTES_PER_ID + 1
    if groups := rows.sum() // ROW_GROUP:
        # DuckDB compresses so many at once, and would do so again to merge part-filled groups.
        rows = np.diff(rows.cumsum() * groups * ROW_GROUP // rows.sum(), prepend=0)
    first_id = int(store.setting(_NEXT_ID) or 0)
    ids = first_id + rows.cumsum() - rows
    store.set_setting(_NEXT_ID, str(first_id + rows.sum()))
    named = pl.DataFrame({"value_id": ids, "digest": new, "length": lengths})
    store.execute("INSERT INTO _value_ids FROM incoming", incoming=named)
    place = pl.Series(dtype=pl.Int64).clear(int(rows.sum()))
    place = place.scatter(ids - first_id, np.arange(len(ids)))
    spaced = pl.DataFrame(
        [named["value_id"].gather(place), texts.gather(place), pl.Series("owner", ids.repeat(rows))]
    )
    store.execute("INSERT INTO _values FROM incoming", incoming=spaced)


def _ids(store: Database, digests: pl.Series) -> pl.Series:
    known = store.execute(
        "FROM _value_ids SEMI JOIN incoming USING (digest)",
        incoming=digests.drop_nulls().to_frame(),
    )
    return digests.to_frame().join(known, "digest", "left", maintain_order="left")["value_id"]


def with_ids(
    store: Database, spans: pl.DataFrame, requests: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Both with `value_id`, if any span has large values."""
    if not store.setting(_NEXT_ID) or not (digests := large_values.digests(spans)).count():
        return spans, requests
    spans = spans.with_columns(_ids(store, digests))
    ids = spans.select(*_SPAN, "value_id")
    return spans, requests.join(ids, _SPAN, "left", maintain_order="left")


def with_values(store: Database, spans: pl.DataFrame) -> pl.DataFrame:
    ids = _ids(store, large_values.digests(spans))
    return large_values.restored(spans, ids, large_values.fetch(store.execute, ids))


def remove_unused(store: Database) -> None:
    if store.setting(_NEXT_ID) and len(unused := store.execute(_UNUSED)):
        store.execute("DELETE FROM _values WHERE owner_id IN (FROM incoming)", incoming=unused)
