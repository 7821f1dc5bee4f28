"""The load runs in a store, as their generator described them."""

from dataclasses import dataclass
from datetime import datetime

import orjson

from tailgate import attributes as names
from tailgate_analysis.selection.source import Source
from tailgate_analysis.text import listed
from tailgate_budgets import TailgateError
from tailgate_sql.read import Condition, Filter, any_of, equal, ran_step


@dataclass(frozen=True, kw_only=True)
class LoadRun:
    name: str
    action: str
    started_at: datetime
    requests: int
    simulated: bool
    sweep: str | None
    target: str
    arrivals: str  # poisson, constant or replayed
    rate: float  # asked for, a second
    seconds: float  # for which requests were sent, after the warm-up
    lag_p99_ms: float  # how late the generator sent
    ending: str  # why it stopped sending
    distortion: str | None  # why its figures cannot be trusted
    clock: str = "user"  # that timed the answers: kernel, user or mixed


def load_runs(source: Source, condition: Condition | None = None) -> list[LoadRun]:
    """Newest first."""
    return [_described(*row) for row in source.reader.load_runs(Filter().where(condition)).rows()]


def is_run_name_taken(source: Source, name: str) -> bool:
    return bool(load_runs(source, any_of(equal(load_run=name), equal(load_sweep=name))))


def find_run(source: Source, name: str, action: str | None = None) -> LoadRun:
    """`latest` is the newest run, of `action` if that is given."""
    if found := load_runs(source, equal(load_run=name)):
        return found[0]
    runs = load_runs(source)
    if not runs:
        raise TailgateError("the store has no load run; make one with `tailgate load TARGET`")
    if name == "latest":
        return next((run for run in runs if run.action == action), runs[0])
    if rates := [run.name for run in reversed(runs) if run.sweep == name]:
        raise TailgateError(f"{name!r} is a sweep; name one of its runs: {listed(rates)}")
    known = listed(run.name for run in runs)
    raise TailgateError(f"there is no load run {name!r}; newest first: {known}")


def trusted_run(source: Source, name: str, action: str | None = None) -> LoadRun:
    run = find_run(source, name, action)
    if run.distortion:
        raise TailgateError(f"the load run {run.name} is not reported: {run.distortion}")
    return run


def joined_requests(source: Source, name: str) -> int:
    """How many of a run's requests have their server's spans."""
    return source.reader.count(Filter().where(ran_step("network"), load_run=name))


def _described(
    name: str, action: str, started_at: datetime, requests: int, simulated: bool, attributes: str
) -> LoadRun:
    said = orjson.loads(attributes)

    def text(key: str) -> str:
        return str(said.get(key, ""))

    def number(key: str) -> float:
        value = said.get(key)
        return float(value) if isinstance(value, int | float) and 0 <= value < 1e9 else 0.0

    return LoadRun(
        name=name,
        action=action,
        started_at=started_at,
        requests=requests,
        simulated=simulated,
        sweep=text(names.LOAD_SWEEP) or None,
        target=text(names.LOAD_TARGET),
        arrivals=text(names.LOAD_ARRIVALS),
        rate=number(names.LOAD_RATE),
        seconds=number(names.LOAD_SECONDS),
        lag_p99_ms=number(names.LOAD_LAG_P99_MS),
        ending=text(names.LOAD_ENDING),
        distortion=text(names.LOAD_DISTORTION) or None,
        clock=text(names.LOAD_CLOCK) or "user",
    )
