"""Turns what the user selected into a definite set of requests."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

import polars as pl

from tailgate_analysis.selection.runs import load_runs, trusted_run
from tailgate_analysis.selection.source import Source
from tailgate_analysis.text import (
    Moment,
    counted,
    listed,
    parse_moment,
    show_age,
    show_moment,
    show_range,
)
from tailgate_budgets import TailgateError
from tailgate_budgets.values import shorten
from tailgate_sql.read import Condition, Filter, Reader, any_of, equal, unless

REAL_TRAFFIC = Filter().where(load_run=None)

MOST_EXACT = 100_000  # requests of an action that are read one by one

_OLD_FROM, _SURELY_OLD = timedelta(minutes=10), timedelta(hours=1)
_USUAL_GAPS = 20  # between requests, after which silence is no chance
_PRODUCTION = ["production", "prod"]
_MS = timedelta(milliseconds=1)
_TICK = timedelta(microseconds=1)


@dataclass(frozen=True, kw_only=True)
class Selection:
    action: str | None = None
    release: str | None = None  # a name, or "latest"
    environment: str | None = None  # a name, "none" for unlabelled traffic, or "all"
    load_run: str | None = None  # a name, or "latest", in place of real traffic
    since: Moment = None
    until: Moment = None
    last: timedelta | None = None  # the window's length, in place of the budgets file's
    where: str | None = None  # SQL over the columns of `requests`
    at_most: int | None = None  # where rollups do not serve, judge on a random part of so many
    ends_now: bool = False  # a gate's window ends now; any other, at the newest request
    exact: bool = False  # read every request, however many there are

    @property
    def has_usual_window(self) -> bool:
        return not (self.since or self.last or self.release or self.load_run)


@dataclass(frozen=True)
class Scope:
    filter: Filter
    counts: pl.DataFrame  # by action, service, environment and release, as `Reader.counts` gives
    release: str | None
    environment: str | None
    caveats: tuple[str, ...]  # about which requests these are
    staleness: str | None
    load_run: str | None = None
    where: str | None = None

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.caveats, self.staleness) if self.staleness else self.caveats

    @property
    def since(self) -> datetime | None:
        return self.filter.since

    @property
    def until(self) -> datetime | None:
        return self.filter.until

    @property
    def requests(self) -> int:
        return int(self.counts["requests"].sum())

    @property
    def expired(self) -> int:
        """Of its requests, those that only rollups still count."""
        return int(self.counts["expired"].sum())

    @property
    def needs_rollups(self) -> bool:
        return self.requests > MOST_EXACT or self.expired > 0

    @property
    def simulated(self) -> bool:
        return bool(self.counts["simulated"].any())

    @property
    def extent(self) -> tuple[datetime, datetime] | None:
        """When its first and last requests began."""
        return (min(self.counts["first"]), max(self.counts["last"])) if self.requests else None

    def require_stored(self, purpose: str) -> None:
        """For work that needs the requests themselves. `purpose` is such as "compare"."""
        if 0 < self.expired == self.requests:
            raise TailgateError(
                f"cannot {purpose} {self.describe()}: retention has left only their rollups. "
                "Choose newer requests, or read an export or a backup that has these"
            )

    def of(self, action: str) -> "Scope":
        counts = self.counts.filter(action=action)
        return replace(self, filter=self.filter.where(action=action), counts=counts)

    def changed_to(self, chosen: Filter, reader: Reader) -> "Scope":
        return replace(self, filter=chosen, counts=reader.counts(chosen))

    def releases(self, action: str) -> tuple[str, ...]:
        """Those that served the action, in the order in which they appeared."""
        seen = self.counts.filter(action=action)["release"].drop_nulls()
        return tuple(seen.unique(maintain_order=True))

    def describe(self) -> str:
        if self.since and self.until:
            window = show_range(self.since, self.until)
        elif bound := self.since or self.until:
            window = f"{'since' if self.since else 'until'} {show_moment(bound)}"
        else:
            window = f"all data, {show_range(*self.extent)}" if self.extent else "all data"
        parts = [
            self.load_run and f"load run {self.load_run}",
            window,
            self.release and f"release {self.release}",
            self.environment and f"environment {self.environment}",
            self.where and f"where {shorten(' '.join(self.where.split()))}",
            counted(self.requests, "request"),
            self.simulated and "simulated data",
        ]
        return " · ".join(part for part in parts if part)


def resolve(source: Source, selection: Selection) -> Scope:
    reader, now = source.reader, datetime.now(UTC)
    run = selection.load_run and trusted_run(source, selection.load_run, selection.action).name
    environment = selection.environment or (None if run else source.budgets().environment)
    chosen = Filter(exact=selection.exact or bool(run)).where(load_run=run or None)
    if selection.action:
        chosen = chosen.where(action=selection.action)
    if environment not in (None, "all"):
        chosen = chosen.where(environment=None if environment == "none" else environment)
    if selection.where:
        chosen = chosen.where(reader.checked(selection.where, "--where"))
    of_any_release = chosen
    if release := selection.release:
        release, is_of_release = _release(reader, release, chosen, now)
        chosen = chosen.where(is_of_release)
    chosen = chosen.between(*_window(source, selection, chosen, now))
    counts = reader.counts(chosen)
    notes: list[str] = []
    if environment is None:
        counts, one_each, notes = _one_environment_each(counts)
        chosen = chosen.where(one_each)
        if len(environments := counts["environment"].unique()) == 1:
            environment = environments[0]
    staleness = None
    if counts.is_empty():
        notes.append(_where_the_data_is(source, chosen))
    elif not selection.until:
        staleness = _staleness(reader, of_any_release, counts, now)
    return Scope(
        chosen, counts, release, environment, tuple(notes), staleness, run, selection.where
    )


def _staleness(reader: Reader, chosen: Filter, counts: pl.DataFrame, now: datetime) -> str | None:
    first, last = min(counts["first"]), max(counts["last"])
    usual_gap = (last - first) / max(int(counts["requests"].sum()) - 1, 1)
    is_old = now - last > min(max(_OLD_FROM, _USUAL_GAPS * usual_gap), _SURELY_OLD)
    if not is_old or reader.count(chosen.between(last + _TICK, now)):
        return None
    return f"This data is old: its newest request began {show_age(now - last)} ago."


def _release(reader: Reader, name: str, chosen: Filter, now: datetime) -> tuple[str, Condition]:
    """The release's name and condition. `latest` is each service's last to appear."""
    known = reader.releases(chosen)
    names = known["release"].unique(maintain_order=True)
    if name in names:
        return name, equal(release=name)
    latest = known.filter("chosen", pl.col("first") <= now).unique("service", keep="last")
    if name == "latest" and len(latest):
        pairs = latest.sort("first").select("service", "release").rows()
        any_pair = any_of(*(equal(service=service, release=release) for service, release in pairs))
        return listed(dict.fromkeys(release for _, release in pairs)), any_pair
    if names.is_empty():
        raise TailgateError(
            f"there is no release {name!r}: no request names one; set it with "
            "tailgate.init(release=...), service.version or `import --release`"
        )
    raise TailgateError(f"there is no release {name!r}; newest first: {listed(names.reverse())}")


def _window(
    source: Source, selection: Selection, chosen: Filter, now: datetime
) -> tuple[datetime | None, datetime | None]:
    since = parse_moment(selection.since, now) if selection.since else None
    until = parse_moment(selection.until, now) if selection.until else None
    is_named = selection.load_run or (selection.release and not selection.last)
    is_whole = since is None and bool(selection.since or is_named)
    if selection.since and since and not selection.until:
        until = now
    if since and until and since >= until:
        raise TailgateError(
            f"the window is empty: it starts at {show_moment(since)} but ends at "
            f"{show_moment(until)}; make --since earlier than --until"
        )
    if since or is_whole:
        return since, until
    end = until or now
    if not (until or selection.ends_now):
        newest = source.reader.requests(
            chosen.between(None, now), "started_at", order_by=["-started_at"], limit=1
        )
        last = newest.item() if len(newest) else _last_expired(source.reader, chosen, now)
        end = last + _TICK if last else now
    length_ms = selection.last / _MS if selection.last else source.budgets().window_ms
    return window_start(end, length_ms), until if selection.until else end


def _last_expired(reader: Reader, chosen: Filter, now: datetime) -> datetime | None:
    """Rollups are whole minutes, so the window takes in all of the last."""
    last: datetime | None = reader.counts(chosen.between(None, now), ())["last"].item()
    return last and last.replace(second=59, microsecond=999_999)


def window_start(end: datetime, length_ms: float) -> datetime:
    return end - min(length_ms, (end - datetime(1900, 1, 1, tzinfo=UTC)) / _MS) * _MS


def _one_environment_each(counts: pl.DataFrame) -> tuple[pl.DataFrame, Condition | None, list[str]]:
    """An action that runs in several environments is taken in production, or else its busiest."""
    mixed = counts.filter(pl.col("environment").n_unique().over("action") > 1)
    if mixed.is_empty():
        return counts, None, []
    is_production = pl.col("environment").str.to_lowercase().is_in(_PRODUCTION).fill_null(False)
    ranked = (
        mixed.group_by("action", "environment")
        .agg(pl.col("requests").sum())
        .sort("action", ~is_production, -pl.col("requests"), "environment")
    )
    left_out = ranked.filter(~pl.col("action").is_first_distinct()).select("action", "environment")
    kept = ranked.filter(pl.col("action").is_first_distinct())
    excluded = any_of(*(equal(**row) for row in left_out.rows(named=True)))
    note = (
        f"Environments are not pooled: {listed(kept['action'])} judged in "
        f"{listed(kept['environment'].unique().sort())}, leaving out "
        f"{listed(left_out['environment'].unique().sort())}. Choose with --environment."
    )
    counts = counts.join(
        left_out, on=left_out.columns, how="anti", nulls_equal=True, maintain_order="left"
    )
    return counts, unless(excluded), [note]


def _where_the_data_is(source: Source, chosen: Filter) -> str:
    if len(matching := source.reader.counts(chosen.between(None, None))):
        return (
            f"No requests in this window. The data runs from "
            f"{show_range(min(matching['first']), max(matching['last']))}; "
            "use --since all, or name a window there."
        )
    if len(stored := source.reader.counts(REAL_TRAFFIC)):
        return (
            f"No request matches the filters. Actions: {listed(stored['action'].unique().sort())}. "
            f"Environments: {listed(stored['environment'].unique().sort())}."
        )
    if load_runs(source):
        return "The store has load runs, but no real traffic; see one with --load-run latest."
    return (
        "The store has no requests yet. Send spans to `tailgate serve`, or `tailgate import FILE`."
    )
