"""Turns what the user selected into a definite set of requests."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import polars as pl

from tailgate_analysis.selection.load_runs import load_runs, trusted_run
from tailgate_analysis.selection.source import Source
from tailgate_analysis.text.moments import Moment, parse_moment, show_age, show_moment, show_range
from tailgate_analysis.text.wording import counted, listed
from tailgate_budgets import TailgateError
from tailgate_sql.query.sandbox import QueryError
from tailgate_sql.text import literal

_OLD = timedelta(hours=1)
_PRODUCTION = ["production", "prod"]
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
    at_most: int | None = None  # judge each action on a random part of about this many requests
    ends_now: bool = False  # a gate's window ends now; any other, at the newest request


@dataclass(frozen=True)
class Scope:
    since: datetime | None
    until: datetime | None
    release: str | None
    environment: str | None
    filters: str  # SQL over `requests`, for all but the window
    census: pl.DataFrame  # action, service, environment, release, requests, simulated, first, last
    caveats: tuple[str, ...]  # about which requests these are
    staleness: str | None
    load_run: str | None = None

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.caveats, self.staleness) if self.staleness else self.caveats

    @property
    def condition(self) -> str:
        return all_of(self.filters, between(self.since, self.until))

    @property
    def requests(self) -> int:
        return int(self.census["requests"].sum())

    @property
    def simulated(self) -> bool:
        return bool(self.census["simulated"].any())

    @property
    def extent(self) -> tuple[datetime, datetime] | None:
        """When its first and last requests began."""
        return (min(self.census["first"]), max(self.census["last"])) if self.requests else None

    def releases(self, action: str) -> tuple[str, ...]:
        """Those that served the action, in the order in which they appeared."""
        seen = self.census.filter(pl.col("action") == action)["release"].drop_nulls()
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
            counted(self.requests, "request"),
            self.simulated and "simulated data",
        ]
        return " · ".join(part for part in parts if part)


def all_of(*conditions: str | None) -> str:
    # The line break ends a `--` comment in a user's condition.
    bracketed = (f"({c}\n)" if "--" in c else f"({c})" for c in conditions if c)
    return " AND ".join(bracketed) or "true"


def between(since: datetime | None, until: datetime | None) -> str:
    return all_of(
        f"started_at >= {literal(since)}" if since else None,
        f"started_at < {literal(until)}" if until else None,
    )


def resolve(source: Source, selection: Selection) -> Scope:
    now = datetime.now(UTC)
    run = selection.load_run and trusted_run(source, selection.load_run, selection.action).name
    environment = selection.environment or (None if run else source.budgets().environment)
    filters = all_of(
        f"load_run = {literal(run)}" if run else "load_run IS NULL",
        selection.action and f"action = {literal(selection.action)}",
        _environment_filter(environment),
        checked_condition(source, selection.where, "--where"),
    )
    release = selection.release
    if release:
        release, release_filter = _release(source, release, filters, now)
        filters = all_of(filters, release_filter)
    since, until = _window(source, selection, filters, now)
    census = take_census(source, all_of(filters, between(since, until)))
    notes: list[str] = []
    if environment is None:
        census, one_each, notes = _one_environment_each(census)
        filters = all_of(filters, one_each)
        if len(environments := census["environment"].unique()) == 1:
            environment = environments[0]
    staleness = None
    if census.is_empty():
        notes.append(_where_the_data_is(source, filters))
    elif (age := now - max(census["last"])) > _OLD:
        staleness = f"This data is old: its newest request began {show_age(age)} ago."
    return Scope(since, until, release, environment, filters, census, tuple(notes), staleness, run)


def checked_condition(source: Source, condition: str | None, origin: str) -> str | None:
    if condition:
        try:
            source.frame(f"SELECT 1 FROM requests WHERE {condition}\nLIMIT 0")
        except QueryError as error:
            raise TailgateError(f"{origin} is no condition on `requests`: {error}") from error
    return condition


def take_census(source: Source, condition: str) -> pl.DataFrame:
    return source.frame(f"""
        SELECT action, service, environment, release, count(*) AS requests,
            bool_or(simulated) AS simulated, min(started_at) AS first, max(started_at) AS last
        FROM _request_rows WHERE {condition} GROUP BY ALL ORDER BY first, action
    """)


def _environment_filter(environment: str | None) -> str | None:
    if environment in (None, "all"):
        return None
    return (
        "environment IS NULL" if environment == "none" else f"environment = {literal(environment)}"
    )


def _release(source: Source, name: str, filters: str, now: datetime) -> tuple[str, str]:
    """The release's name and filter. `latest` is each service's last to appear."""
    known = source.frame(f"""
        SELECT service, release, min(started_at) AS first, bool_or({filters}) AS selected
        FROM _request_rows WHERE release IS NOT NULL GROUP BY ALL ORDER BY first, release
    """)
    names = known["release"].unique(maintain_order=True)
    if name in names:
        return name, f"release = {literal(name)}"
    latest = known.filter("selected", pl.col("first") <= now).unique("service", keep="last")
    if name == "latest" and len(latest):
        pairs = latest.sort("first").select("service", "release").rows()
        matches = (f"(service = {literal(s)} AND release = {literal(r)})" for s, r in pairs)
        return listed(dict.fromkeys(release for _, release in pairs)), " OR ".join(matches)
    if names.is_empty():
        raise TailgateError(
            f"there is no release {name!r}: no request names one; set it with "
            "tailgate.init(release=...), service.version or `import --release`"
        )
    raise TailgateError(f"there is no release {name!r}; newest first: {listed(names.reverse())}")


def _window(
    source: Source, selection: Selection, filters: str, now: datetime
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
    end = until or (None if selection.ends_now else _newest(source, filters, now)) or now
    length = selection.last or timedelta(milliseconds=source.budgets().window_ms)
    since = end - min(length, end - datetime(1900, 1, 1, tzinfo=UTC))
    return since, until if selection.until else end


def _newest(source: Source, filters: str, now: datetime) -> datetime | None:
    newest = source.frame(
        f"SELECT started_at FROM _request_rows WHERE {all_of(filters, between(None, now))} "
        "ORDER BY started_at DESC LIMIT 1"
    )
    return newest.item() + _TICK if len(newest) else None


def _one_environment_each(census: pl.DataFrame) -> tuple[pl.DataFrame, str | None, list[str]]:
    """An action that runs in several environments is taken in production, or else its busiest."""
    mixed = census.filter(pl.col("environment").n_unique().over("action") > 1)
    if mixed.is_empty():
        return census, None, []
    is_production = pl.col("environment").str.to_lowercase().is_in(_PRODUCTION).fill_null(False)
    ranked = (
        mixed.group_by("action", "environment")
        .agg(pl.col("requests").sum())
        .sort("action", ~is_production, -pl.col("requests"), "environment")
    )
    left_out = ranked.filter(~pl.col("action").is_first_distinct()).select("action", "environment")
    kept = ranked.filter(pl.col("action").is_first_distinct())
    excluded = " OR ".join(
        f"(action = {literal(action)} AND environment IS NOT DISTINCT FROM {literal(environment)})"
        for action, environment in left_out.rows()
    )
    note = (
        f"Environments are not pooled: {listed(kept['action'])} judged in "
        f"{listed(kept['environment'].unique().sort())}, leaving out "
        f"{listed(left_out['environment'].unique().sort())}. Choose with --environment."
    )
    census = census.join(
        left_out, on=left_out.columns, how="anti", nulls_equal=True, maintain_order="left"
    )
    return census, f"NOT ({excluded})", [note]


def _where_the_data_is(source: Source, filters: str) -> str:
    if len(matching := take_census(source, filters)):
        return (
            f"No requests in this window. The data runs from "
            f"{show_range(min(matching['first']), max(matching['last']))}; "
            "use --since all, or name a window there."
        )
    if len(stored := take_census(source, "load_run IS NULL")):
        return (
            f"No request matches the filters. Actions: {listed(stored['action'].unique().sort())}. "
            f"Environments: {listed(stored['environment'].unique().sort())}."
        )
    if load_runs(source):
        return "The store has load runs, but no real traffic; see one with --load-run latest."
    return (
        "The store has no requests yet. Send spans to `tailgate serve`, or `tailgate import FILE`."
    )
