"""Levers on steps: another speed, none at all, or another order."""

from dataclasses import replace

import numpy as np

from tailgate_analysis.stats import Flags, Ints
from tailgate_analysis.whatif.arrays import Lookup, last_of_each
from tailgate_analysis.whatif.replay import REMAINDERS, Edit, Replay
from tailgate_analysis.whatif.schedule import Links
from tailgate_budgets import TailgateError


def scale(replay: Replay, edit: Edit, step: str, factor: float) -> str:
    only_own = step not in replay.steps and step.endswith(":self")
    step = replay.checked(step.removesuffix(":self") if only_own else step)
    own = affected = replay.is_step(step)
    if not (only_own or step in REMAINDERS):
        # A wait is a consequence, and does not shrink with the step around it.
        affected = own | replay.within(own) & ~(replay.waits & (factor > 0))
    edit.factor[affected] *= factor
    subject = f"{step}, with the steps inside it," if (affected != own).any() else step
    if not factor:
        return f"Nothing takes the place of {subject.rstrip(',')}, and no other step changes."
    return f"Every call of {subject} takes {factor:g} times as long, the slow ones too."


def run_together(replay: Replay, edit: Edit, typed: str) -> str:
    steps = [typed] if typed in replay.steps else [step.strip() for step in typed.split(",")]
    called = np.zeros(replay.size, np.bool_)
    for step in steps:
        called[replay.entries(step)] = True
    member = _branches(replay, called & replay.structure.live)
    if len(set(steps)) > 1:
        member = _of_several_steps(replay, member, steps)
    parent = replay.parent[member]
    first, last = (np.full(replay.size, -1) for _ in range(2))
    for ends, sign in ((first, -1), (last, 1)):
        rows = last_of_each(parent, sign * replay.start[member], sign * replay.end[member])
        ends[parent[rows]] = member[rows]
    moved = member[member != first[parent]]
    if not (
        replay.start[moved] > (replay.start + replay.length / 2)[first[replay.parent[moved]]]
    ).any():
        raise TailgateError(
            f"no request runs {' and '.join(steps)} {'twice ' * (len(steps) == 1)}one after the "
            "other; name two steps that do, as in --parallel embed,auth"
        )
    links, size = edit.schedule.links, replay.size
    is_moved = np.zeros(len(edit.schedule.floor), np.bool_)
    is_moved[moved] = True
    # What followed the last of them now follows them all.
    which, link = Lookup(links.source, len(is_moved)).rows(size + last[parent])
    joins = Links.after(size + member[which], links.target[link])
    starts = Links.after(first[replay.parent[moved]], moved)
    rewired = Links.joined(links[~is_moved[links.target]], joins, starts)
    edit.schedule = replace(edit.schedule, links=rewired)
    return (
        f"The later calls of {' and '.join(steps)} need nothing from the first, or from what runs "
        "between them, and none slows another."
    )


def _branches(replay: Replay, called: Flags) -> Ints:
    """Where the calls' paths from the root part, the siblings that lead to them."""
    below, node = np.zeros(replay.size, np.bool_), np.flatnonzero(called)
    while len(node):
        below[node] = True
        node = replay.parent[node]
        node = node[(node >= 0) & ~below[node]]
    leading = np.flatnonzero(below & (replay.parent >= 0))
    parent = replay.parent[leading]
    return leading[np.bincount(parent, minlength=replay.size)[parent] > 1]


def _of_several_steps(replay: Replay, member: Ints, steps: list[str]) -> Ints:
    """Drops the groups that lead to only one of the steps."""
    leads_to = np.zeros(replay.size, np.int64)
    for step in set(steps):
        above, node = np.zeros(replay.size, np.bool_), replay.entries(step)
        while len(node := (up := replay.parent[node])[(up >= 0) & ~above[up]]):
            above[node] = True
        leads_to += above
    return member[leads_to[replay.parent[member]] > 1]
