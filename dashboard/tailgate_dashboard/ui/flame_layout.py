"""Places a tree's frames in boxes, so that a deep or wide one stays readable."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from tailgate_analysis.profiles import Frame
from tailgate_analysis.text import counted

MOST_LEVELS = 24

_NARROWEST = 0.004  # of the graph's width
_LONGEST_RUN = 8  # of calls that only pass the time on, as a framework's do
_KEPT_OF_A_RUN = 4


@dataclass(frozen=True)
class Box:
    frames: list[Frame]
    level: int
    start_ms: float
    leads_to: Frame
    summary: str | None = None  # on a box that stands for several frames

    @property
    def ms(self) -> float:
        return sum(frame.total_ms for frame in self.frames)

    @property
    def step(self) -> str | None:
        step, *others = {frame.label.step for frame in self.frames}
        return None if others else step


def flame_boxes(top: Frame) -> Iterator[Box]:
    # Zooming in to a run of calls opens it.
    opened = {top, *_run_below(top)} if top.parent else set()
    return _boxes(top, 0, 0, _NARROWEST * top.total_ms, opened)


def _boxes(
    frame: Frame, level: int, start_ms: float, least_ms: float, opened: set[Frame]
) -> Iterator[Box]:
    yield Box([frame], level, start_ms, frame)
    level, below = level + 1, frame.below()
    if below and level >= MOST_LEVELS:
        yield Box(below, level, start_ms, frame, "deeper calls")
        return
    run = _run_below(frame)
    if len(run) > _LONGEST_RUN and frame not in opened:
        skipped = counted(len(run) - _KEPT_OF_A_RUN, "call")
        yield Box(run[:1], level, start_ms, run[0], f"{skipped} in between")
        yield from _boxes(run[-_KEPT_OF_A_RUN], level + 1, start_ms, least_ms, opened)
        return
    narrow = defaultdict(list)
    for child in below:
        if child.total_ms < least_ms:
            narrow[child.label.step].append(child)
        else:
            yield from _boxes(child, level, start_ms, least_ms, opened)
            start_ms += child.total_ms
    rest = []
    for step, frames in narrow.items():
        box = Box(frames, level, start_ms, frame, f"{len(frames):,} narrow paths of {step[:120]}")
        if box.ms < least_ms:
            rest += frames
        else:
            yield box
            start_ms += box.ms
    box = Box(rest, level, start_ms, frame, counted(len(rest), "narrow path"))
    if box.ms > least_ms / 4:
        yield box


def _run_below(frame: Frame) -> list[Frame]:
    run = []
    while not frame.own_ms and len(below := frame.below()) == 1:
        run.append(frame := below[0])
    return run
