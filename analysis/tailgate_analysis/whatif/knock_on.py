"""Runs a changed replay together with its queues and engines, until all their times agree."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tailgate_analysis.stats import Floats, Ints
from tailgate_analysis.text import listed
from tailgate_analysis.whatif.engines import Engine, Engines
from tailgate_analysis.whatif.levers import Lever
from tailgate_analysis.whatif.queues import FEWEST_WAITERS, Queue, Queues
from tailgate_analysis.whatif.replay import Edit, Replay
from tailgate_analysis.whatif.settled import EngineChange, QueueChange, Settled
from tailgate_budgets import TailgateError

_MOST_ROUNDS = 12
_SETTLED_NS = 1e4


def settle(
    replay: Replay, edit: Edit, queues: Queues, engines: Engines, levers: Sequence[Lever]
) -> Settled:
    load = next((lever.value for lever in levers if lever.name == "load"), 1)
    slots, batch_slots = _slots(replay, queues, engines, levers)
    times = direct = replay.run(edit)
    recorded = [queue.visits(replay.structure.times) for queue in queues.modelled]
    last, changes = list(recorded), {}
    arrived = [engine.arrivals(replay.structure.times) for engine in engines.modelled]
    batches: dict[int, Floats] = {}
    queued = replace(edit, factor=edit.factor.copy(), extra_ns=edit.extra_ns.copy())
    for turn in range(_MOST_ROUNDS):
        moved = False
        for number, queue in enumerate(queues.modelled):
            visits, factor = queue.visits(times, load), edit.factor[queue.node]
            is_new = not turn and not (factor.all() and slots[number] is queue.slots)
            if not is_new and np.abs(np.subtract(visits, last[number])).max() < _SETTLED_NS:
                continue
            moved, last[number], present = True, visits, factor > 0
            modelled = queue.waits(*visits, slots[number], present)
            waits = factor * (modelled + queue.surplus_ns).clip(0)
            queued.factor[queue.node], queued.extra_ns[queue.node] = 0, waits
            changes[number] = visits[0], visits[1] * present, waits
        for number, engine in enumerate(engines.modelled):
            arrival, nodes = engine.arrivals(times, load), engine.parts[engine.parts >= 0]
            is_same = (edit.factor[nodes] == 1).all() and batch_slots[number] == engine.slots
            if (turn or is_same) and np.abs(arrival - arrived[number]).max() < _SETTLED_NS:
                continue
            moved, arrived[number] = True, arrival
            batches[number] = engine.run(arrival, *engine.work(edit.factor), batch_slots[number])
            engine.write(edit, queued, batches[number])
        if not moved:
            break
        times = replay.run(queued)
    described = [
        _described(queues.modelled[n], recorded[n], slots[n], *after)
        for n, after in changes.items()
    ]
    batched = [
        _batched(engines.modelled[n], edit, arrived[n], batch_slots[n], run[3])
        for n, run in batches.items()
    ]
    return Settled(times, direct, described, batched)


def _batched(
    engine: Engine, edit: Edit, arrival: Floats, slots: float, running: Floats
) -> EngineChange:
    recorded = engine.arrivals(engine.replay.structure.times), engine.prefill_ns, engine.tokens
    (fewest, most), ran = engine.seen, running[running > 0].round()
    fastest_ms, slowest_ms = (engine.pace.at(np.array(engine.seen)) / 1e6).tolist()
    return EngineChange(
        engine.step,
        None if math.isinf(engine.slots) else int(engine.slots),
        None if math.isinf(slots) else int(slots),
        engine.utilisation(*recorded, engine.slots),
        engine.utilisation(arrival, *engine.work(edit.factor), slots),
        float(engine.baseline[3].mean()),
        float(running.mean()),
        fewest,
        most,
        fastest_ms,
        slowest_ms,
        beyond=float(np.count_nonzero((ran < fewest) | (ran > most)) / len(running)),
        misfit=engine.misfit + engine.error,
    )


def _described(
    queue: Queue,
    recorded: tuple[Floats, Floats],
    slots: Ints,
    arrival: Floats,
    hold: Floats,
    waits: Floats,
) -> QueueChange:
    return QueueChange(
        queue.step,
        int(np.median(queue.slots[queue.pool])),
        int(np.median(slots[queue.pool])),
        queue.utilisation(*recorded, queue.slots),
        queue.utilisation(arrival, hold, slots),
        float(queue.replay.length[queue.node].mean() / 1e6),
        float(waits.mean() / 1e6),
        queue.misfit,
    )


def _slots(
    replay: Replay, queues: Queues, engines: Engines, levers: Sequence[Lever]
) -> tuple[list[Ints], list[float]]:
    slots = [queue.slots for queue in queues.modelled]
    batch_slots = [engine.slots for engine in engines.modelled]
    for lever in levers:
        if lever.name not in ("slots", "load"):
            continue
        step = lever.step and replay.checked(lever.step)
        meant = [n for n, queue in enumerate(queues.modelled) if step in (None, queue.step)]
        batches = [n for n, it in enumerate(engines.modelled) if step in (None, it.step, "decode")]
        if lever.name == "slots" and meant and not step:  # a batch that was never full is no queue
            batches = [n for n in batches if math.isfinite(batch_slots[n])]
        if not (meant or batches) or (lever.name == "load" and engines.left_out):
            why = _why_not(queues, engines, step)
            raise TailgateError(f"cannot tell what {lever.option} does: {why}")
        if lever.name == "load":
            continue
        steps = {queues.modelled[n].step for n in meant} | {
            engines.modelled[n].step for n in batches
        }
        if len(steps) > 1:
            raise TailgateError(f"name one of {listed(sorted(steps))}, as in --slots QUEUE=4")
        for n in meant:
            slots[n] = slots[n] * lever.adds + int(lever.value)
        for n in batches:
            if lever.adds and math.isinf(batch_slots[n]):
                raise TailgateError(
                    f"cannot tell what {lever.option} does: the batch was never full, so its slots "
                    f"are unknown; at most {engines.modelled[n].seen[1]} calls ran at once"
                )
            batch_slots[n] = lever.value + (batch_slots[n] if lever.adds else 0)
    return slots, batch_slots


def _why_not(queues: Queues, engines: Engines, step: str | None) -> str:
    measure = "measure it with `tailgate load`"
    for name, reason in (*engines.left_out.items(), *queues.left_out.items()):
        if step in (None, name):
            return f"for {name}, {reason}; {measure}"
    if idle := [name for name in queues.idle if step in (None, name)]:
        return (
            f"fewer than {FEWEST_WAITERS} requests waited in {listed(idle)}, so its slots are "
            f"unknown; choose a busier window, or {measure}"
        )
    subject = (
        f"{step} is no queue" if step else "no queue is recorded, and no batch is seen to slow"
    )
    return f"{subject}; time a wait with tailgate.queued(), or {measure}"
