"""Which service a change lies in.

A span's own time is at a place: inside its service, or on the way to the one that it calls.
A delay at one service shows at several places, and that service is the one they have in common.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import scipy

from tailgate_analysis.change.causes.growth import SIGNIFICANCE
from tailgate_analysis.change.model import Comparison, RootCause, StepChange
from tailgate_analysis.text import show_value

_PLACE = ["service", "callee"]
_NOTABLE = 0.1  # of the largest growth, or of a request's time
_FEWEST = 3
_MUCH_SLOWER = math.log(2)
_LEAST_SPREAD = 0.3  # of logarithms: a few calls can agree by chance
_LEAST_MS = 0.05


@dataclass(frozen=True)
class _Place:
    service: str
    callee: str  # empty for the service's own time
    step: str  # the one with most of the growth there
    added_ms: float  # for each request
    was_ms: float | None  # for each call
    now_ms: float


def with_services(comparison: Comparison, moved: pl.DataFrame, *times: pl.DataFrame) -> Comparison:
    """`moved` has the mean `ms` and `ms_now` of each span, and `times` each side's by request."""
    if moved["service"].n_unique() < 2 and moved["callee"].is_null().all():
        return comparison
    steps = {step.step: step for step in comparison.steps}
    moved = moved.filter(pl.col("step").is_in(list(steps))).with_columns(
        pl.col("callee").fill_null("")
    )
    root, slower = comparison.root_cause, _much_slower(comparison, moved, times)
    is_settled = root and comparison.verdict == "regression" and steps[root.step].cause
    if slower and not is_settled and (root is None or root.cause in ("slower", "more_calls")):
        # Among few requests of many kinds, calls compare far better than whole steps do.
        root = RootCause(slower[0].step, "slower")
        steps[root.step] = replace(steps[root.step], cause="slower", behind=None)
    notes = comparison.notes
    for name, step in steps.items():
        is_root = root is not None and name == root.step
        if step.cause == "knock_on" or not (step.cause or is_root):
            continue
        is_slower = step.cause in (None, "slower")
        sure = [place for place in slower if is_slower and place.step == name]
        if not (places := sure or _places(moved.filter(step=name), per_call=False)):
            continue
        top = places[0]
        if not top.callee and moved["service"].n_unique() < 2:
            continue
        service = _common(top, slower if sure else places, moved) if is_slower else None
        service = service or top.callee or top.service
        steps[name] = _located(step, top, service, is_sure=bool(sure))
        if root and is_root:
            root = replace(root, service=service)
            if sure and comparison.verdict == "unclear":
                notes = [*notes, f"One service is surely slower: {name} {steps[name].reason}."]
    return replace(comparison, steps=list(steps.values()), root_cause=root, notes=notes)


def _located(step: StepChange, place: _Place, service: str, *, is_sure: bool) -> StepChange:
    where = f"in {service}"
    if place.callee == service:
        where = f"in calls to {service} from {place.service}"
    elif place.callee:
        where = f"in calls from {service} to {place.callee} and others"
    if is_sure and (place.callee or not step.reason):
        figures = f"{show_value(place.was_ms)} to {show_value(place.now_ms)} a call"
        return replace(step, cause="slower", reason=f"got slower {where} ({figures})")
    return replace(step, reason=f"{step.reason}, {where}" if step.reason else f"grew {where}")


def _places(moved: pl.DataFrame, *, per_call: bool) -> list[_Place]:
    """Those that grew notably, most first. `per_call` leaves out the growth from more calls."""
    before = pl.col("ms")
    if per_call:
        before = (pl.col("ms") / pl.col("calls") * pl.col("calls_now")).fill_nan(pl.col("ms_now"))
    places = (
        moved.with_columns(added=pl.col("ms_now") - before)
        .group_by(_PLACE)
        .agg(
            pl.col("step").sort_by("added", "step").last(),
            pl.col("added").sum(),
            was=(pl.col("ms").sum() / pl.col("calls").sum()).fill_nan(None),
            now=pl.col("ms_now").sum() / pl.col("calls_now").sum(),
        )
        .filter(pl.col("added") > _NOTABLE * pl.col("added").max().clip(0))
        .sort(-pl.col("added"), *_PLACE)
    )
    return [_Place(*row) for row in places.rows()]


def _common(top: _Place, places: list[_Place], moved: pl.DataFrame) -> str:
    """The end of the call that the other places share. With no others, the callee, unless it
    answers its other callers as before while the caller has no other call to go by."""
    if not top.callee:
        return top.service
    caller, callee = (
        sum(place.added_ms for place in places if end in (place.service, place.callee))
        for end in (top.service, top.callee)
    )
    if caller != callee:
        return top.service if caller > callee else top.callee
    calls = moved.filter(pl.col("calls") > 0, pl.col("calls_now") > 0, pl.col("callee") != "")
    others = calls.filter(pl.col("service") != top.service, callee=top.callee)
    was, now = (
        float(others[f"ms{side}"].sum()) / float(others[f"calls{side}"].sum() or 1)
        for side in ("", "_now")
    )
    is_as_before = len(others) and now - was < _NOTABLE * (top.now_ms - (top.was_ms or 0))
    has_one_callee = calls.filter(service=top.service)["callee"].n_unique() == 1
    return top.service if is_as_before and has_one_callee else top.callee


def _much_slower(
    comparison: Comparison, moved: pl.DataFrame, times: tuple[pl.DataFrame, ...]
) -> list[_Place]:
    """The places where a call surely takes twice as long, if that adds notably to a request.

    The test is Student's, on logarithms: of each place, of all calls into a service, and of all
    calls out of one.
    """
    if moved["service"].n_unique() < 2:
        return []
    steps = [step.step for step in comparison.steps]
    cells = pl.concat(
        each.filter(pl.col("step").is_in(steps))
        .group_by("request", "service", pl.col("callee").fill_null(""))
        .agg(log=(pl.col("ms").sum() / pl.col("calls").sum()).clip(_LEAST_MS).log())
        .with_columns(is_now=bool(side))
        for side, each in enumerate(times)
    )
    usual = pl.col("log").filter(~pl.col("is_now")).median().over(_PLACE)
    cells = cells.with_columns(pl.col("log") - usual).drop_nulls("log")
    calls = cells.filter(pl.col("callee") != "")
    groups = [(cells, _PLACE), (calls, ["callee"]), (calls, ["service"])]
    tests = sum(rows.n_unique(keys) for rows, keys in groups)
    sure = pl.concat(
        rows.join(_surely_slower(rows, keys, SIGNIFICANCE / max(tests, 1)), keys, "semi")
        .filter("is_now")
        .group_by(_PLACE)
        .agg(pl.col("log").mean())
        .filter(pl.col("log") > _MUCH_SLOWER)
        for rows, keys in groups
    )
    places = _places(moved.join(sure, _PLACE, "semi"), per_call=True)
    is_notable = sum(place.added_ms for place in places) > _NOTABLE * float(moved["ms"].sum())
    return places if is_notable else []


def _surely_slower(cells: pl.DataFrame, keys: list[str], significance: float) -> pl.DataFrame:
    log = pl.col("log")
    sides = (
        cells.group_by(*keys, "is_now", "request")
        .agg(log.mean())
        .group_by(*keys, "is_now")
        .agg(count=pl.len(), mean=log.mean(), variance=log.var().clip(_LEAST_SPREAD**2))
        .filter(pl.col("count") >= _FEWEST)
    )
    both = sides.filter(is_now=False).join(sides.filter("is_now"), keys, suffix="_now")
    count, mean, variance = (
        both.select(name, f"{name}_now").to_numpy().T for name in ("count", "mean", "variance")
    )
    freedom = count.sum(axis=0) - 2
    pooled = ((count - 1) * variance).sum(axis=0) / freedom * (1 / count).sum(axis=0)
    error = np.sqrt(np.maximum(pooled, (variance / count).sum(axis=0)))
    margin = -scipy.special.stdtrit(freedom, significance) * error
    return both.filter(pl.Series(mean[1] - mean[0] > np.maximum(margin, _MUCH_SLOWER)))
