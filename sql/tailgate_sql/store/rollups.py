"""Keeps the rollups and the sample tiers in step with the requests.

They follow some batches behind, since each addition has a fixed cost. The reader makes up the rest
from the requests themselves.
"""

import logging
from collections.abc import Collection
from dataclasses import replace

import polars as pl

from tailgate_sql.schema import rollups, rules
from tailgate_sql.schema.rollups import MINUTES, TIERS, Progress, in_tier
from tailgate_sql.store import histograms
from tailgate_sql.store.database import Database
from tailgate_sql.text import json_pointer

FEWEST_REQUESTS = 20_000  # that are worth an addition
MOST_REQUESTS = 30_000  # in one
MOST_VALUES = 100  # of an attribute that series keep
STEP_IDS = f"""
    SELECT DISTINCT (measure - {rollups.FIRST_OF_STEPS}) // {rollups.PER_STEP} FROM _rollups_1d
    WHERE measure >= {rollups.FIRST_OF_STEPS}
"""

_PARTS_PER_MERGE = 8
_BYTES_PER_MINUTE_ROW = 8  # with its share of the wider rollups
_EXPIRED = "series IN (SELECT series FROM _series WHERE expired)"
_CHANGES = ("FROM _rows_of('_request_changes')", "sign(_batch)", False)

log = logging.getLogger("tailgate")


def progress(store: Database) -> Progress:
    return Progress.decode(store.setting(rollups.PROGRESS))


def save(store: Database, now: Progress) -> None:
    store.set_setting(rollups.PROGRESS, now.encode())


def step(store: Database, fewest: int = FEWEST_REQUESTS) -> bool:
    """Add some requests, if `fewest` wait. Say whether it did."""
    was, last = progress(store), store.last_batch()
    rebuilt, stale = rules.stale_batches(store.setting(rules.STALE))
    if was.rolled <= rebuilt < stale:  # or they would be added, taken out and added again
        last = rebuilt
    sizes = store.execute(f"""
        SELECT batch, count(*) AS size FROM _requests
        WHERE batch > {was.rolled} AND batch <= {last} GROUP BY batch ORDER BY batch
    """)
    changes = store.execute("SELECT count(*) FROM _request_changes").item()
    if sizes["size"].sum() + changes < fewest:
        return False
    fitting = sizes.filter(pl.col("size").cum_sum() - pl.col("size") < MOST_REQUESTS)
    through = last if len(fitting) == len(sizes) else fitting["batch"][-1]
    new = f"FROM _request_rows WHERE _batch > {was.rolled} AND _batch <= {through}", "1", False
    with store.transaction():
        now = _sample(store, was, through)
        now = _add(store, now, [new, _CHANGES] if changes else [new])
        store.execute("DELETE FROM _request_changes")
        save(store, replace(now, rolled=through))
        _drop_varied_keys(store)
    return True


def _add(
    store: Database,
    was: Progress,
    sources: list[tuple[str, str, bool]],
    incoming: pl.DataFrame | None = None,
) -> Progress:
    described = [histograms.described(*source, was.keys) for source in sources]
    return add_counts(store, was, histograms.count(store, described, incoming))


def add_counts(store: Database, was: Progress, rows: pl.DataFrame) -> Progress:
    histograms.add(store, rows, part := was.parts + 1)
    if part % _PARTS_PER_MERGE == 0:
        histograms.merge(store, part - _PARTS_PER_MERGE)
    return replace(was, parts=part)


def _sample(store: Database, was: Progress, through: int) -> Progress:
    check = store.hash_check()
    if check != was.hash_check:
        was = replace(was, sampled=0, hash_check=check)
        for tier in TIERS:
            store.execute(f"DELETE FROM {tier}")
    _copy_to_tiers(store, f"batch > {was.sampled} AND batch <= {through}")
    return replace(was, sampled=max(was.sampled, through))


def _copy_to_tiers(store: Database, chosen: str, incoming: pl.DataFrame | None = None) -> None:
    source = "_requests"
    for tier, one_in in reversed(TIERS.items()):
        rows = f"FROM {source} WHERE {chosen} AND {in_tier(one_in)}"
        store.execute(f"INSERT INTO {tier} {rows}", incoming=incoming)
        source = tier


def withdraw(store: Database, chosen: str, located: pl.DataFrame) -> Collection[str]:
    """Note that these requests are about to go. Return the tiers that may have copies of them."""
    now, oldest = progress(store), min(located["batch"])
    if oldest <= now.rolled:
        store.execute(
            "INSERT INTO _request_changes SELECT * REPLACE (-batch AS batch) FROM _requests AS old "
            f"WHERE batch <= {now.rolled} AND {chosen}",
            incoming=located.drop("batch"),
        )
    return TIERS if oldest <= now.sampled else ()


def add_to_earlier_batch(store: Database, traces: pl.DataFrame, batch: int) -> None:
    now, chosen = progress(store), f"batch = {batch} AND (trace_hi, trace_lo) IN (FROM incoming)"
    if batch <= now.rolled:
        store.execute(
            f"INSERT INTO _request_changes FROM _requests WHERE {chosen}", incoming=traces
        )
    if batch <= now.sampled:
        _copy_to_tiers(store, chosen, traces)


def expire(store: Database, chosen: str, incoming: pl.DataFrame) -> None:
    """Move requests that retention is about to remove to the series that say so."""
    was = progress(store)
    named = "_batch AS batch, _trace_hi AS trace_hi, _trace_lo AS trace_lo"
    rows = f"FROM (SELECT *, {named} FROM _request_rows) AS old WHERE {chosen}"
    sources = [(rows, "1", True), (f"{rows} AND batch <= {was.rolled}", "-1", False)]
    save(store, _add(store, was, sources, incoming))


def remove_expired(store: Database, before_s: float) -> bool:
    """Forget the removed requests of whole days before that moment. Say if there were any."""
    old = expired_before(before_s)
    if store.execute(f"FROM _rollups_1d WHERE {old} LIMIT 1").is_empty():
        return False
    with store.transaction():
        remove(store, old)
    return True


def expired_before(moment_s: float) -> str:
    return f"minute < {max(moment_s, 0) // 86_400 * 1440:.0f} AND {_EXPIRED}"


def remove(store: Database, chosen: str) -> None:
    for table in MINUTES:
        store.execute(f"DELETE FROM {table} WHERE {chosen}")


def remove_oldest_expired(store: Database, most_bytes: float) -> bool:
    """Forget their oldest day, if removed requests take more than so much."""
    rows, oldest = store.execute(
        f"SELECT count(*), min(minute) FROM _rollups_1m WHERE {_EXPIRED}"
    ).row(0)
    is_over = rows * _BYTES_PER_MINUTE_ROW > most_bytes
    return is_over and remove_expired(store, (oldest + 1440) * 60)


def keep_keys(store: Database, keys: Collection[str], *, only: bool = False) -> None:
    """Let series keep these attributes too, or `only` these."""
    was = progress(store)
    if only:
        save(store, was := replace(was, too_varied=()))
    wanted = tuple(sorted({*keys, *(() if only else was.keys)} - set(was.too_varied)))
    if wanted != was.keys:
        with store.transaction():
            _restart(store, replace(was, keys=wanted))


def _drop_varied_keys(store: Database) -> None:
    was = progress(store)
    varied = [key for key in was.keys if _values_of(store, key) > MOST_VALUES]
    if varied:
        for key in varied:
            warn_of_varied(key)
        kept = tuple(key for key in was.keys if key not in varied)
        _restart(store, replace(was, keys=kept, too_varied=(*was.too_varied, *varied)))


def warn_of_varied(key: str) -> None:
    log.warning(
        "The attribute %r has over %s values, so budgets that use it cannot use rollups",
        key,
        MOST_VALUES,
    )


def _values_of(store: Database, key: str) -> int:
    path = json_pointer(key)
    found = store.execute(f"""
        SELECT count(DISTINCT coalesce(attributes ->> {path}, resource ->> {path}))
        FROM _series LEFT JOIN _resources ON resource_id = _resource_id WHERE NOT expired
    """)
    return int(found.item())


def _restart(store: Database, now: Progress) -> None:
    """All but what only the rollups still know."""
    remove(store, f"NOT {_EXPIRED}")
    store.execute("DELETE FROM _series WHERE NOT expired")
    store.execute("DELETE FROM _request_changes")
    save(store, replace(now, rolled=0))
