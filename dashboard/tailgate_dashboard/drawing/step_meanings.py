"""The steps that Tailgate names itself, which no reader would find in their own code."""

from tailgate_dashboard.drawing.markup import Html, tag

_MEANINGS = {
    "other": (
        "in no step",
        "The request's own time, while none of its steps was running. "
        "Wrap that code in tailgate.step() to name it.",
    ),
    "llm": (
        "model call, no phase",
        "Time in a model call that belongs to no phase: all of it, if the call neither streams "
        "nor reports timings. Pass its chunks through call.stream() to see prefill and decode.",
    ),
    "outside_engine": (
        "to and from the model",
        "The part of a model call that the engine's own timings do not cover: the network, "
        "proxies and the client library.",
    ),
}


def meaning(step: str) -> Html | None:
    """A few words, with the rest on hover."""
    if step not in _MEANINGS:
        return None
    short, full = _MEANINGS[step]
    return tag("abbr.meaning", short, title=full)
