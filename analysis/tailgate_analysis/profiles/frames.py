"""The tree that a flame graph draws."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import blake2b
from typing import NamedTuple

DEEPEST = 150


class Label(NamedTuple):
    name: str
    step: str
    origin: str = ""  # a span's service, or a function's file and line


@dataclass(eq=False)
class Frame:
    """All the calls that were reached by one path. Times and calls are means."""

    label: Label
    parent: "Frame | None" = None
    own_ms: float = 0
    calls: float = 0
    start_sum_ms: float = 0
    estimated_ms: float = 0  # of `own_ms`: prefill that only the client timed
    recursive: bool = False
    children: dict[Label, "Frame"] = field(default_factory=dict)
    _entered: dict[Label, "Frame"] = field(default_factory=dict)

    def enter(self, label: Label, reach: int = DEEPEST) -> "Frame":
        """The frame of a call from this one, or the one of the last `reach` that it repeats."""
        frame = self._entered.get(label)
        if frame is None:
            frame = next((above for above in self.path[-reach:] if above.label == label), None)
            if frame is not None:
                frame.recursive = True
            elif len(self.path) >= DEEPEST:
                return self
            else:
                frame = self.children[label] = Frame(label, self)
            self._entered[label] = frame
        return frame

    @cached_property
    def path(self) -> tuple["Frame", ...]:
        return (*self.parent.path, self) if self.parent else (self,)

    @cached_property
    def id(self) -> str:
        """The same for this path in any selection, so a link to it lasts."""
        text = ascii((self.parent.id, *self.label)) if self.parent else ""
        return blake2b(text.encode(), digest_size=5).hexdigest()

    @cached_property
    def total_ms(self) -> float:
        """Read it only once the tree is whole."""
        return self.own_ms + sum(child.total_ms for child in self.children.values())

    @property
    def estimate(self) -> bool:
        """A few cancelled streams, which no engine reports on, do not make it one."""
        return self.estimated_ms > 0.05 * self.own_ms

    def below(self) -> list["Frame"]:
        """The children that took time: in their usual order, or else the largest first."""
        return sorted(
            (child for child in self.children.values() if child.total_ms > 0),
            key=lambda c: (c.start_sum_ms / (c.calls or 1), -c.total_ms, c.label),
        )

    def walk(self) -> Iterator["Frame"]:
        pending = [self]
        while pending:
            yield (frame := pending.pop())
            pending += reversed(frame.below())

    def find(self, id_: str | None) -> "Frame":
        """That frame, or else this one."""
        return next((frame for frame in self.walk() if frame.id == id_), self) if id_ else self

    def heaviest(self) -> list["Frame"]:
        """Itself and those under it, by falling own time."""
        return sorted((f for f in self.walk() if f.own_ms > 0), key=lambda f: -f.own_ms)


@dataclass(frozen=True)
class Difference:
    """Two trees laid over each other."""

    root: Frame  # each own time is the larger of the two, so a path that vanished keeps its room
    sides: dict[Frame, tuple[Frame, Frame]]  # a side that lacks the path has an empty frame

    def change_ms(self, frame: Frame) -> float:
        before, after = self.sides[frame]
        return after.total_ms - before.total_ms

    def own_change_ms(self, frame: Frame) -> float:
        before, after = self.sides[frame]
        return after.own_ms - before.own_ms

    def most_changed(self, top: Frame) -> list[Frame]:
        changed = (frame for frame in top.walk() if abs(self.own_change_ms(frame)) > 1e-6)
        return sorted(changed, key=lambda frame: -abs(self.own_change_ms(frame)))


def difference(baseline: Frame, candidate: Frame) -> Difference:
    sides = {}

    def overlay(before: Frame, after: Frame, parent: Frame | None) -> Frame:
        frame = Frame(
            after.label,
            parent,
            own_ms=max(before.own_ms, after.own_ms),
            calls=before.calls + after.calls,
            start_sum_ms=before.start_sum_ms + after.start_sum_ms,
            estimated_ms=max(before.estimated_ms, after.estimated_ms),
            recursive=before.recursive or after.recursive,
        )
        sides[frame] = before, after
        for label in before.children | after.children:
            old, new = (side.children.get(label) or Frame(label) for side in (before, after))
            frame.children[label] = overlay(old, new, frame)
        return frame

    return Difference(overlay(baseline, candidate, None), sides)
