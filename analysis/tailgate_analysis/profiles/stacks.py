"""The Python stacks that the SDK sampled in spans that ran past their budgets."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from tailgate import attributes as names
from tailgate_analysis.profiles.choice import Choice
from tailgate_analysis.profiles.frames import Frame, Label
from tailgate_analysis.traces import Waterfall
from tailgate_sql.read import MOST_PROFILES

BLOCKED_BY = "(event loop blocked by)"

_FUNCTION = re.compile(r"(.+?) \((.+:\d+)\)")
_TIMES = (
    names.PROFILE_SAMPLED_MS,
    names.PROFILE_CPU_MS,
    names.PROFILE_WAIT_MS,
    names.PROFILE_GC_MS,
    names.PROFILE_LOOP_BLOCKED_MS,
)


@dataclass(frozen=True)
class Sampled:
    """The calls of one step or action. Times are means over the calls that report them."""

    root: Frame
    is_action: bool
    calls: int
    sampled_ms: float | None
    cpu_ms: float | None
    wait_ms: float | None
    gc_ms: float | None
    loop_blocked_ms: float | None


@dataclass(frozen=True)
class Stacks:
    sampled: list[Sampled]  # kept apart, because an action's samples repeat those of its steps
    is_part: bool = False


def load_stacks(choice: Choice) -> Stacks:
    if choice.part.is_empty():
        return Stacks([])
    rows, is_cut = choice.reader.profiled_spans(choice.filter, choice.part)
    is_sparse = choice.matching > len(choice.part) and choice.part["batch"].n_unique() > 1
    spans = (
        (Label(choice.action, "other") if is_action else Label(name, step), is_action, text)
        for name, step, is_action, text in rows.iter_rows()
    )
    return Stacks(_gathered(spans), is_cut or is_sparse)


def stacks_of(waterfall: Waterfall) -> Stacks:
    spans = [
        (Label(bar.name, bar.step), bar.depth == 0, bar.span["attributes"])
        for bar in waterfall.bars
        if bar.span and names.PROFILE_STACKS in bar.span["attributes"]
    ]
    return Stacks(_gathered(spans[:MOST_PROFILES]), len(spans) > MOST_PROFILES)


def _gathered(spans: Iterable[tuple[Label, bool, str]]) -> list[Sampled]:
    """Steps before the action, each by falling time."""
    calls = defaultdict(list)
    for label, is_action, text in spans:
        attributes = json.loads(text)
        if isinstance(attributes.get(names.PROFILE_STACKS), str):
            calls[label, is_action].append(attributes)
    found = [
        Sampled(_tree(label, each), is_action, len(each), *(_mean(each, key) for key in _TIMES))
        for (label, is_action), each in calls.items()
    ]
    return sorted(found, key=lambda s: (s.is_action, -s.root.total_ms * s.calls, s.root.label))


def folded_stacks(text: str) -> Iterator[tuple[str, float]]:
    for line in text.split("\n"):
        stack, _, typed = line.rpartition(" ")
        if stack and (ms := _milliseconds(typed)):
            yield stack, ms


def _tree(label: Label, calls: list[Mapping[str, Any]]) -> Frame:
    totals = defaultdict[str, float](float)
    for attributes in calls:
        for stack, ms in folded_stacks(attributes[names.PROFILE_STACKS]):
            totals[stack] += ms
    root, labels = Frame(label), dict[str, Label]()
    for stack, ms in totals.items():
        frame = root
        for text in stack.split(";"):
            if text not in labels:
                name, origin = m.groups() if (m := _FUNCTION.fullmatch(text[:400])) else (text, "")
                labels[text] = Label(name, label.step, origin)
            # A function further up may be a shared wrapper, or belong to another task.
            frame = frame.enter(labels[text], reach=1)
        frame.own_ms += ms / len(calls)
    return root


def _mean(calls: list[Mapping[str, Any]], key: str) -> float | None:
    known = [ms for call in calls if (ms := _milliseconds(call.get(key))) is not None]
    return fmean(known) if known else None


def _milliseconds(value: Any) -> float | None:
    """Any sender can set these attributes, to anything."""
    try:
        ms = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return ms if math.isfinite(ms) and 0 <= ms < 1e12 else None
