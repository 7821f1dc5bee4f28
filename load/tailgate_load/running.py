"""Carries out a plan, and stores its requests."""

import asyncio
import time
from collections.abc import Sequence
from itertools import chain
from typing import Any

from tailgate import attributes as names
from tailgate_analysis.selection import (
    LoadRun,
    Source,
    budgets_in_force,
    find_run,
    is_run_name_taken,
    joined_requests,
    open_source,
)
from tailgate_budgets import Budget, Budgets, TailgateError
from tailgate_budgets.model import budgeted_percentiles, own_lines
from tailgate_budgets.patterns import stands_for
from tailgate_load.distortion import find_distortion, lag_p99_ms
from tailgate_load.generator import Generator
from tailgate_load.inputs.functions import find_function, is_reference
from tailgate_load.interrupts import Interrupts
from tailgate_load.plan import SPANS_PER_WRITE, Plan
from tailgate_load.scoring import find_scorer, score_answers
from tailgate_load.spans import as_spans
from tailgate_load.targets.exchange import Target
from tailgate_load.targets.function import FunctionTarget
from tailgate_load.targets.http import HttpTarget
from tailgate_load.watcher import Watcher
from tailgate_server.process import on_stop_signals
from tailgate_server.writing import in_batches, open_writer
from tailgate_sql.files import Location, location

# How long a server's spans may take: for the first, and for the last of a stock exporter's batches.
_FIRST_SPANS_S, _LAST_SPANS_S = 2, 7


class NothingMeasured(TailgateError):
    """The run ended during its warm-up."""


def run(plan: Plan, db: Location | None = None, budgets: Budgets | None = None) -> LoadRun:
    """Select its requests afterwards with `Selection(load_run=result.name)`.

    A run with a `distortion` is stored, but cannot be selected. After Ctrl-C its `ending` is
    `interrupted`.
    """
    carry_out(plan, db, budgets, is_turn=False)
    return find_run(open_source(db, None, None, budgets), plan.name)


def carry_out(plan: Plan, db: Location | None, budgets: Budgets | None, is_turn: bool) -> Generator:
    """A turn adds to the run of the plan's name. A distorted turn is not stored."""
    path, bodies = location(db), plan.each_body
    target = _target(plan)
    scorer = find_scorer(plan.score) if plan.score else None
    with open_writer(path, budgets):  # a store that cannot be written must not cost a run
        pass
    source = open_source(path, None, None, budgets)
    if not is_turn:
        check_name_is_free(source, plan.name)
    lines = budgets_in_force(source, None).lines
    budgeted = (
        name for name in target.action_names if any(stands_for(b.action, name) for b in lines)
    )
    usual = next(budgeted, None)
    action = plan.action or usual or target.action_names[0]

    interrupts = Interrupts()
    with on_stop_signals(interrupts.note):
        generator = Generator(plan, target, len(bodies), interrupts)
        watcher = Watcher(generator, *_watched_budget(lines, action))
        try:
            asyncio.run(generator.run(watcher.tick))
        finally:
            watcher.close()
        if is_turn and len(generator.measured) and find_distortion(generator):
            return generator
        if scorer:
            score_answers(generator.measured, bodies, scorer, interrupts)
        through_server = _store(generator, action, path, budgets)
        if not len(generator.measured):
            raise NothingMeasured(_why_nothing(generator))
        if through_server and isinstance(target, HttpTarget) and not is_turn:
            answered = len(generator.measured) - len(generator.measured.errors)
            wait_for_server_spans(source, plan.name, answered, interrupts)
    return generator


def check_name_is_free(source: Source, name: str) -> None:
    if is_run_name_taken(source, name):
        raise TailgateError(f"the store already has a run named {name!r}; give another --name")


def _target(plan: Plan) -> Target:
    if callable(plan.target) or is_reference(plan.target):
        return FunctionTarget(plan, find_function(plan.target))
    if "://" not in plan.target:
        raise TailgateError(
            "the target is neither a URL like http://127.0.0.1:8000/chat nor module:function"
        )
    return HttpTarget(plan, plan.target)


def _watched_budget(lines: Sequence[Budget], action: str) -> tuple[float, float | None]:
    """The action's highest budgeted percentile, which settles last, and its ceiling."""
    own = own_lines((line for line in lines if line.action == action), "duration")
    percent = max(budgeted_percentiles(own))
    return percent, {line.percentile: line.target for line in own}.get(percent)


def _store(generator: Generator, action: str, path: Location, budgets: Budgets | None) -> bool:
    """Returns whether a server has the store."""
    target = generator.target
    # The warm-up is stored too, since it labels the spans of a server that drops `tracestate`.
    early = {names.ACTION: action, names.LOAD_RUN: generator.warm_up_name}
    tables = [target.own_spans(), as_spans(generator.warm_up, target.kind, early)]
    if len(generator.measured):
        described = {names.ACTION: action, **_description(generator), **generator.plan.attributes}
        tables.append(as_spans(generator.measured, target.kind, described))
    with open_writer(path, budgets) as writer:
        for spans in in_batches(chain(*tables), SPANS_PER_WRITE):
            writer.write(spans)
        return writer.has_server


def _description(generator: Generator) -> dict[str, Any]:
    plan = generator.plan
    return {
        names.LOAD_RUN: plan.name,
        names.LOAD_SWEEP: plan.sweep,
        names.LOAD_TARGET: generator.target.label,
        names.LOAD_ARRIVALS: "replayed" if plan.replays else plan.arrivals,
        names.LOAD_RATE: plan.mean_rate,
        names.LOAD_SECONDS: generator.seconds,
        names.LOAD_ENDING: generator.ending,
        names.LOAD_LAG_P99_MS: round(lag_p99_ms(generator.measured), 3),
        names.LOAD_DISTORTION: find_distortion(generator),
        names.LOAD_CLOCK: generator.measured.clock,
    }


def _why_nothing(generator: Generator) -> str:
    if generator.ending == "interrupted":
        return "stopped during the warm-up, so nothing was measured"
    return f"nothing was measured, because in the warm-up {find_distortion(generator)}"


def wait_for_server_spans(source: Source, name: str, answered: int, stop: Interrupts) -> None:
    began, earlier = time.monotonic(), stop.count
    while (joined := joined_requests(source, name)) < answered:
        waited = time.monotonic() - began
        if waited > (_LAST_SPANS_S if joined else _FIRST_SPANS_S):
            return
        if stop.count > earlier:
            return
        time.sleep(0.25)
