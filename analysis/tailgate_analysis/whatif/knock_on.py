"""Runs a changed replay together with its queues, until the waits and the times agree."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tailgate_analysis.stats import Floats, Ints
from tailgate_analysis.text import counted, listed
from tailgate_analysis.whatif.levers import Lever
from tailgate_analysis.whatif.queues import FEWEST_WAITERS, Queue, Queues
from tailgate_analysis.whatif.replay import Edit, Replay
from tailgate_budgets import TailgateError

CHECKED_UP_TO = 0.7  # the utilisation

_MOST_ROUNDS = 12
_SETTLED_NS = 1e4


@dataclass(frozen=True)
class QueueChange:
    step: str
    slots: int  # of a typical process
    slots_after: int
    utilisation: float
    utilisation_after: float
    mean_wait_ms: float
    mean_wait_after_ms: float
    misfit: float  # the share of the recorded waiting that the model does not give back

    @property
    def words(self) -> str:
        return (
            f"The wait in {self.step} is run again with {counted(self.slots_after, 'slot')}"
            f"{f' in place of {self.slots}' * (self.slots != self.slots_after)}, first come first "
            f"served: {self.utilisation:.0%} busy now, {self.utilisation_after:.0%} after. That "
            f"model gives back {1 - self.misfit:.0%} of the recorded waiting. A slot is held "
            "as long however many are in use."
        )


@dataclass(frozen=True)
class Settled:
    times: Floats
    direct: Floats  # with every wait as it was recorded
    changes: list[QueueChange]


def settle(replay: Replay, edit: Edit, queues: Queues, levers: Sequence[Lever]) -> Settled:
    load = next((lever.value for lever in levers if lever.name == "load"), 1)
    slots = _slots(replay, queues, levers)
    times = direct = replay.run(edit)
    recorded = [queue.visits(replay.structure.times) for queue in queues.modelled]
    last, changes = list(recorded), {}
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
        if not moved:
            break
        times = replay.run(queued)
    described = [
        _described(queues.modelled[n], recorded[n], slots[n], *after)
        for n, after in changes.items()
    ]
    return Settled(times, direct, described)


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


def _slots(replay: Replay, queues: Queues, levers: Sequence[Lever]) -> list[Ints]:
    slots = [queue.slots for queue in queues.modelled]
    for lever in levers:
        if lever.name not in ("slots", "load"):
            continue
        step = lever.step and replay.checked(lever.step)
        meant = [n for n, queue in enumerate(queues.modelled) if step in (None, queue.step)]
        if not meant:
            raise TailgateError(f"cannot tell what {lever.option} does: {_why_not(queues, step)}")
        if lever.name == "slots":
            if len(steps := {queues.modelled[n].step for n in meant}) > 1:
                raise TailgateError(f"name one of {listed(sorted(steps))}, as in --slots QUEUE=4")
            for n in meant:
                slots[n] = slots[n] * lever.adds + int(lever.value)
    return slots


def _why_not(queues: Queues, step: str | None) -> str:
    measure = "measure it with `tailgate load`"
    for name, reason in queues.left_out.items():
        if step in (None, name):
            return f"for {name}, {reason}; {measure}"
    if idle := [name for name in queues.idle if step in (None, name)]:
        return (
            f"fewer than {FEWEST_WAITERS} requests waited in {listed(idle)}, so its slots are "
            f"unknown; choose a busier window, or {measure}"
        )
    subject = f"{step} is no queue" if step else "no queue is recorded"
    return f"{subject}; time a wait with tailgate.queued(), or {measure}"


def caveats(queues: Queues, settled: Settled, slower: bool) -> list[str]:
    notes = [f"The knock-on in {step} is left out: {why}." for step, why in queues.left_out.items()]
    if slower and queues.idle:
        notes.append(
            f"The knock-on in {listed(queues.idle)} is left out: hardly anyone waited there, so "
            "its slots are unknown."
        )
    notes += [
        f"Above {CHECKED_UP_TO:.0%} busy, a small error in holding times is a large one in the "
        f"waits of {change.step}; confirm this with `tailgate load`."
        for change in settled.changes
        if CHECKED_UP_TO < round(change.utilisation_after, 2) < 1
    ]
    return notes
