"""One colour for each step, on light and dark backgrounds alike, and what built-in steps mean."""

from collections.abc import Iterable
from itertools import chain, count

from tailgate_dashboard.markup import Html, tag

FOLDED = "#cdd1d9"

# No step is red, which is kept for what is over budget or failed.
_STANDARD = {
    "auth": "#a9805b",
    "cache": "#8dbb4c",
    "embed": "#58c3e6",
    "ann_search": "#1fa393",
    "rerank": "#e084bb",
    "network": "#6f8fa8",
    "queue": "#ebb434",
    "prefill": "#9c78dc",
    "reasoning": "#b9b0f2",
    "decode": "#4c82e0",
    "post_processing": "#ee8f4e",
    "llm": "#8fa3d9",
    "outside_engine": "#9fc2b8",
    "other": "#a3a9b4",
}
_OTHERS = (
    *("#3f9e5a", "#c565c9", "#d9a066", "#8a7fe0", "#b5a928", "#3a9bc4", "#6ccfb0", "#c9772b"),
    *("#93b4f0", "#b8608f", "#7d9440", "#e8c872", "#3b8a8a", "#d4a5e3", "#a2d68a", "#5b6fb5"),
    *("#eba9a0", "#8f6f3d", "#8fd0dc"),
)

# Tailgate names these itself, so no reader would find them in their own code.
_MEANINGS = {
    "other": (
        "in no step",
        "The request's own time, while none of its steps was running. "
        "Wrap that code in tailgate.step() to name it.",
    ),
    "llm": (
        "the model call itself",
        "A model call. Its wall time is the whole call; its critical time is what belongs to no "
        "phase, which is all of it unless the call streams or reports timings.",
    ),
    "outside_engine": (
        "to and from the model",
        "The part of a model call that the engine's own timings do not cover: the network, "
        "proxies and the client library.",
    ),
}


class Palette:
    """Give it all of a store's steps, oldest first, and a step's colour never changes."""

    def __init__(self, steps: Iterable[str] = ()) -> None:
        others = (step for step in steps if step not in _STANDARD)
        colours = chain(_OTHERS, map(_further_colour, count()))
        self._colours = dict(zip(others, colours, strict=False)) | _STANDARD

    def __getitem__(self, step: str) -> str:
        return self._colours.get(step, FOLDED)

    def swatch(self, step: str) -> Html:
        return tag("i.swatch", style=f"background:{self[step]}")

    def bold(self, step: str) -> Html:
        return tag("b", self.swatch(step), step)

    def label(self, step: str, estimate: bool = False) -> Html:
        return tag("span.step", self.swatch(step), step, estimate_mark(estimate), title=step)


def _further_colour(number: int) -> str:
    """The golden ratio keeps hues that are near in number far apart."""
    hue = 25 + number * 0.618034 % 1 * 300
    return f"hsl({hue:.0f}, 52%, {(48, 72, 60)[number % 3]}%)"


def estimate_mark(estimate: bool) -> Html | None:
    why = "Only the client timed it, so it includes the network and the provider's queue."
    return tag("abbr.estimate", "estimate", title=why) if estimate else None


def meaning(step: str) -> Html | None:
    """A few words, with the rest on hover."""
    if step not in _MEANINGS:
        return None
    short, full = _MEANINGS[step]
    return tag("abbr.meaning", short, title=full)
