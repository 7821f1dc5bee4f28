"""Copies between a store and a lake: spans, and what retention has left of older requests.

Every step can be repeated without effect. The target remembers how far a copy has come, so that
one that was cut short does not repeat much.
"""

import json
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Protocol

import polars as pl

from tailgate_analysis.text import counted, parse_moment
from tailgate_budgets import Budgets, TailgateError
from tailgate_cli.files.progress import finish_rebuild, progress_bar
from tailgate_collector.pipeline import WriteResult
from tailgate_collector.span_table import SCHEMA
from tailgate_server.writing import AnyWriter, ServerWriter, open_writer
from tailgate_sql.files import LakeUrl, Location
from tailgate_sql.query import open_client
from tailgate_sql.read import Filter, Reader

REMEMBER_EVERY_S = 3.0


class _Target(AnyWriter, Protocol):
    def add_requests(self, *tables: pl.DataFrame) -> int: ...

    def add_rollups(self, rows: pl.DataFrame) -> None: ...

    def setting(self, key: str) -> str | None: ...

    def set_setting(self, key: str, value: str) -> None: ...


@dataclass
class Copied:
    spans: WriteResult = field(default_factory=WriteResult)
    requests: int = 0  # without spans
    counted: int = 0  # requests that only rollups know
    resumed: bool = False

    def sentence(self, source: Location, target: Location) -> str:
        begun = "Carried on, and copied" if self.resumed else "Copied"
        parts = [f"{begun} {counted(self.spans.new, 'span')} from {source} to {target}."]
        if self.requests:
            parts.append(f"Also {counted(self.requests, 'request')} whose spans had expired.")
        if self.counted:
            parts.append(f"Also the rollups of {counted(self.counted, 'expired request')}.")
        if self.spans.duplicates:
            parts.append(f"It had {counted(self.spans.duplicates, 'span')} already.")
        return " ".join(parts)


def copy(
    source: Location,
    target: Location,
    budgets: Budgets,
    since: str | None = None,
    until: str | None = None,
) -> Copied:
    now, reader = datetime.now(UTC), Reader(open_client(source, None))
    ends = [parse_moment(typed, now) if typed else None for typed in (since, until)]
    if ends[0] and ends[1] and ends[0] >= ends[1]:
        raise TailgateError("--since is not before --until; swap them")
    if reader.has_old_format():
        raise TailgateError(f"{source} has an earlier format; run `tailgate rebuild` on it first")
    place = source.resolve() if isinstance(source, Path) else source
    key, copied = f"copy of {json.dumps([str(place), since, until])}", Copied()
    with open_writer(target, budgets) as opened:
        if isinstance(opened, ServerWriter):
            raise TailgateError(f"a server has {target}; stop it, or name a new file with --db")
        writer: _Target = opened  # type: ignore[assignment]
        theirs = Reader(writer.client)
        if budgets.path or not theirs.counts(Filter(), ())["requests"].item():
            writer.use_rules(budgets.rules if budgets.path else reader.rules()[0])
        after = _reached(writer.setting(key), reader)
        copied.resumed, last, remembered = after > 0, max(reader.last_batch(), 1), time.monotonic()
        with progress_bar() as progress:
            task = progress.add_task("Copying", total=last, completed=after)
            for batch in _steps(reader, writer, Filter().between(*ends), after, copied):
                progress.update(task, completed=batch)
                if time.monotonic() > remembered + REMEMBER_EVERY_S:
                    writer.set_setting(key, json.dumps([batch, reader.birth_of(batch)]))
                    remembered = time.monotonic()
            progress.update(task, completed=last)
        writer.set_setting(key, "")
        finish_rebuild(writer)
    return copied


def _reached(setting: str | None, reader: Reader) -> int:
    """Another store at the same path has other batches with the same numbers."""
    batch, birth = json.loads(setting or "[0, null]")
    return int(batch) if batch and birth is not None and reader.birth_of(batch) == birth else 0


def _steps(
    reader: Reader, writer: _Target, window: Filter, after: int, copied: Copied
) -> Iterator[int]:
    """Yields the batch through which all is copied."""
    if not after:
        for hour, rows in reader.expired_rollups(window):
            # Where the target has the same traffic, it has those requests in some form.
            known = Reader(writer.client).minutes_with_requests(hour)
            if len(new := rows.join(known, known.columns, "anti", nulls_equal=True)):
                writer.add_rollups(new)
                copied.counted += int(new.filter(metric="requests")["requests"].sum())
            yield 0
        for tables in reader.requests_without_spans(window):
            copied.requests += writer.add_requests(*tables)
            yield 0
    chosen = window if window.since or window.until else None
    for batch, spans in reader.exported_batches(chosen, after):
        copied.spans += writer.write(spans.select(SCHEMA.names()).cast(SCHEMA))
        yield batch


def back_up(lake: LakeUrl, target: Path) -> int:
    """It appears whole or not at all."""
    if target.exists():
        raise TailgateError(f"{target} exists already; name a new file")
    draft = target.with_name(f".{target.name}.partial")
    spans = copy(lake, draft, Budgets()).spans
    draft.replace(target)
    return spans.new + spans.duplicates
