"""Places labels clear of each other, of points and of lines, which Vega-Lite cannot. In pixels."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

LETTER_WIDTH = 6.2
LINE_HEIGHT = 14

_POINT_RADIUS = 7
_DISTANCES = (13, 24, 36, 52, 70, 92, 120)
_DIRECTIONS = (-45, 45, -135, 135, 0, 180, -80, 80, -100, 100, -20, 20, -160, 160)
_FURTHER_FOR_EACH_FAULT = 35


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    def meets(self, other: "Box") -> bool:
        across = self.left < other.right and other.left < self.right
        return across and self.top < other.bottom and other.top < self.bottom


class Spot(NamedTuple):
    """Where a label's near end is, and the box that it fills."""

    x: float
    y: float
    align: str
    box: Box
    distance: float


def place_labels(
    points: Sequence[tuple[float, float, str]],
    frame: Box,
    taken: Sequence[Box] = (),
    lines: Sequence[Box] = (),
) -> list[Spot | None]:
    """Earlier points choose first. A label may cross `lines`; None where there is no room."""
    r = _POINT_RADIUS
    filled = [*taken, *(Box(x - r, y - r, x + r, y + r) for x, y, _ in points)]

    def awkwardness(spot: Spot) -> float:
        """It crosses a line, or could be taken for another point's."""
        nearest = min(math.hypot(x - spot.x, y - spot.y) for x, y, _ in points)
        faults = any(map(spot.box.meets, lines)) + (nearest < spot.distance - 1)
        return spot.distance + _FURTHER_FOR_EACH_FAULT * faults

    placed = []
    for point in points:
        spots = sorted(_spots(*point, frame), key=awkwardness)
        best = next((spot for spot in spots if not any(map(spot.box.meets, filled))), None)
        placed.append(best)
        filled += [best.box] if best else []
    return placed


def _spots(x: float, y: float, text: str, frame: Box) -> Iterator[Spot]:
    width = LETTER_WIDTH * len(text)
    for distance in _DISTANCES:
        for angle in map(math.radians, _DIRECTIONS):
            at_x, at_y = x + distance * math.cos(angle), y + distance * math.sin(angle)
            align, left = ("left", at_x) if at_x > x else ("right", at_x - width)
            box = Box(left, at_y - LINE_HEIGHT / 2, left + width, at_y + LINE_HEIGHT / 2)
            fits_across = frame.left <= box.left and box.right <= frame.right
            if fits_across and frame.top <= box.top and box.bottom <= frame.bottom:
                yield Spot(at_x, at_y, align, box, distance)
