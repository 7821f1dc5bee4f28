"""Runs a matrix as one load run, in which the variants take turns.

A turn is a short run of one variant alone, so that none waits in another's queue. In each round
all variants get the same bodies at the same moments, and their order is then reversed, so that
drift hits them alike.
"""

import copy
import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from tailgate import attributes as names
from tailgate_analysis.selection import find_run, open_source
from tailgate_analysis.text import counted, show_value
from tailgate_budgets import Budgets, TailgateError
from tailgate_load.distortion import find_distortion
from tailgate_load.generator import Generator
from tailgate_load.inputs.variants import Setting, as_text
from tailgate_load.interrupts import Interrupts
from tailgate_load.plan import MAX_REQUESTS, Plan
from tailgate_load.running import (
    NothingMeasured,
    carry_out,
    check_name_is_free,
    wait_for_server_spans,
)
from tailgate_server.process import on_stop_signals
from tailgate_server.writing import open_writer
from tailgate_sql.files import Location, location

MAX_ROUNDS = 100

_ATTEMPTS = 3
_PLACEHOLDER = re.compile(r"\{([^\W\d][\w.-]*)\}")

logger = logging.getLogger("tailgate")


def run_matrix(
    plan: Plan, variants: Sequence[Setting], rounds: int, db: Location | None, budgets: Budgets
) -> bool:
    """`plan.requests` are each variant's. Returns False if Ctrl-C ended it early."""
    total = (plan.requests or 0) * len(variants)
    if not 1 <= rounds <= MAX_ROUNDS or total > MAX_REQUESTS:
        raise TailgateError(
            f"a matrix has 1 to {MAX_ROUNDS} --rounds, and up to {MAX_REQUESTS:,} requests in all"
        )
    described = {
        names.MATRIX_KEYS: ",".join(variants[0].labels),
        names.LOAD_SECONDS: total / plan.mean_rate,
    }
    turns = list(_turns(plan, [_varied(plan, each, described) for each in variants], rounds))
    with open_writer(location(db), budgets) as writer:
        has_server = writer.has_server
    source = open_source(db, None, None, budgets)
    check_name_is_free(source, plan.name)
    seconds = total / plan.mean_rate + sum(turn.warm_up for _, turn in turns)
    logger.warning(
        f"Matrix {plan.name}: {counted(len(variants), 'variant')} of "
        f"{counted(plan.requests or 0, 'request')}; it takes at least {show_value(seconds * 1e3)}."
    )
    action, answered, is_whole = plan.action, 0, True
    for number, (place, turn) in enumerate(turns):
        label = variants[place].label
        logger.warning(f"Turn {number + 1} of {len(turns)}: {label}")
        try:
            generator = _undistorted(replace(turn, action=action), db, budgets)
        except TailgateError as error:
            kept = f". Earlier turns are kept: tailgate pareto --load-run {plan.name}"
            raise TailgateError(f"{label}: {error}{kept if number else ''}") from None
        if generator is None or generator.interrupts.count:
            is_whole = False
            break
        answered += len(generator.measured) - len(generator.measured.errors)
        action = action or find_run(source, plan.name).action  # one, whatever each target's route
    if has_server and "://" in str(plan.target):
        interrupts = Interrupts()
        with on_stop_signals(interrupts.note):
            wait_for_server_spans(source, plan.name, answered, interrupts)
    return is_whole


def _turns(plan: Plan, varied: Sequence[Plan], rounds: int) -> Iterator[tuple[int, Plan]]:
    """Each with its variant's place."""
    each = plan.requests or 1
    rounds = min(rounds, each)
    for round_ in range(rounds):
        first, last = (each * edge // rounds for edge in (round_, round_ + 1))
        for place, own in list(enumerate(varied))[:: -1 if round_ % 2 else 1]:
            start = first % max(len(own.bodies), 1)
            bodies = [*own.bodies[start:], *own.bodies[:start]]
            yield place, replace(own, requests=last - first, bodies=bodies, seed=own.seed + round_)


def _undistorted(turn: Plan, db: Location | None, budgets: Budgets) -> Generator | None:
    """None if Ctrl-C left nothing to store."""
    for attempt in range(1, _ATTEMPTS + 1):
        try:
            generator = carry_out(turn, db, budgets, is_turn=True)
        except NothingMeasured as nothing:
            if str(nothing).startswith("stopped"):
                return None
            raise
        if not (distortion := find_distortion(generator)):
            return generator
        if generator.interrupts.count:
            return None
        if attempt < _ATTEMPTS:
            logger.warning(f"Taking this turn again: {distortion}")
    raise TailgateError(str(distortion))


def _varied(plan: Plan, variant: Setting, described: dict[str, Any]) -> Plan:
    """A value goes where the URL has `{its_name}`, and otherwise into every body."""
    target = variant.target or plan.target
    in_url = _PLACEHOLDER.findall(target) if isinstance(target, str) else []
    if unset := [key for key in in_url if key not in variant.changes]:
        raise TailgateError(f"the URL has {{{unset[0]}}}; give its values with --vary {unset[0]}=")
    if isinstance(target, str):
        target = _PLACEHOLDER.sub(lambda at: quote(as_text(variant.changes[at[1]]), ""), target)
    fields = {key: value for key, value in variant.changes.items() if key not in in_url}
    bodies = [_with(body, fields) for body in plan.bodies or [{}]] if fields else plan.bodies
    return replace(plan, target=target, bodies=bodies, attributes={**variant.labels, **described})


def _with(body: Any, fields: dict[str, Any]) -> Any:
    """`options.top_k` is a field of the object `options`."""
    changed = copy.deepcopy(body)
    for key, value in fields.items():
        *path, last = key.split(".")
        holder = changed
        for part in path:
            holder = holder.setdefault(part, {}) if isinstance(holder, dict) else None
        if not isinstance(holder, dict):
            raise TailgateError(
                f"{key} can be set only in a JSON object; send one, or write {{{key}}} in the URL"
            )
        holder[last] = value
    return changed
