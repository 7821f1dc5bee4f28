"""The steps that Tailgate names itself, which no reader would find in their own code."""

from tailgate_dashboard.drawing.markup import Html, tag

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


def meaning(step: str) -> Html | None:
    """A few words, with the rest on hover."""
    if step not in _MEANINGS:
        return None
    short, full = _MEANINGS[step]
    return tag("abbr.meaning", short, title=full)
