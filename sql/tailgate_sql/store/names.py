"""Limits the distinct actions and steps, as an id in a name would make them without end."""

import logging
import re
from collections import defaultdict
from collections.abc import Collection, Iterable

import polars as pl

from tailgate_sql.schema.pooling import MOST_NAMES, POOLS, Kind, setting_of, warning
from tailgate_sql.store.database import Database

_PIECE = re.compile(r"[^\W_]+|[\W_]+")


def beyond_limit(
    store: Database, kind: Kind, names: pl.Series, spared: Collection[str]
) -> set[str]:
    """The new names for which there is no room. The commonest get what there is."""
    counts = names.rename(kind).value_counts(name="times")
    new = store.execute(
        f"SELECT {kind}, (SELECT count(*) FROM _{kind}_names) AS known FROM incoming "
        f"ANTI JOIN _{kind}_names USING ({kind}) ORDER BY times DESC, {kind}",
        incoming=counts,
    )
    if new.is_empty():
        return set()
    refused = set(new[kind][max(MOST_NAMES - new["known"][0], 0) :]).difference(spared)
    if refused and not store.setting(setting_of(kind)):
        shape = commonest_shape(
            [*store.execute(f"SELECT {kind} FROM _{kind}_names")[kind], *refused]
        )
        store.set_setting(setting_of(kind), shape)
        logging.getLogger("tailgate").warning(warning(kind, shape))
    admitted = [*set(new[kind]) - refused, *([POOLS[kind]] if refused else [])]
    store.execute(
        f"INSERT INTO _{kind}_names FROM incoming EXCEPT FROM _{kind}_names",
        incoming=pl.Series(kind, admitted, pl.String).to_frame(),
    )
    return refused


def restart(store: Database) -> None:
    """For a rebuild, whose rules may give other names."""
    for kind in POOLS:
        store.execute(f"DELETE FROM _{kind}_names")
        store.execute("DELETE FROM _meta WHERE key = ?", [setting_of(kind)])


def remove_unused(store: Database) -> None:
    store.execute("DELETE FROM _action_names WHERE action NOT IN (SELECT action FROM _requests)")
    store.execute("""
        DELETE FROM _step_names WHERE step NOT IN (
            SELECT step FROM _steps WHERE step_id IN (SELECT unnest(step_ids) FROM _requests)
        )
    """)
    for kind, pool in POOLS.items():
        store.execute(
            f"DELETE FROM _meta WHERE key = ? AND ? NOT IN (FROM _{kind}_names)",
            [setting_of(kind), pool],
        )


def commonest_shape(names: Iterable[str]) -> str:
    """The name that most have, with `{id}` for the words that differ between them."""
    alike = defaultdict(list)
    for name in names:
        pieces = _PIECE.findall(name)
        alike[tuple(piece.isalnum() or piece for piece in pieces)].append(pieces)
    most = max(alike.values(), key=len)
    return "".join(
        max(set(words), key=words.count) if len(set(words)) <= len(most) ** 0.4 else "{id}"
        for words in zip(*most, strict=True)
    )
