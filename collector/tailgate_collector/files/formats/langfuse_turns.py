"""Decides which of a Langfuse trace's top observations make one request.

Older SDKs write no span for the request, so its steps stand side by side at the top. So do the
turns of a conversation, if an application reuses its trace id.
"""

import re
from dataclasses import dataclass, replace

from tailgate import attributes as names
from tailgate_collector.decode.rows import derived_id
from tailgate_collector.files.fields import NS_PER_S
from tailgate_collector.files.whole_trace import Span, last_ends

TYPE = "langfuse.observation.type"
TRACE_NAME = "langfuse.trace.name"
OUTER_PARENT = "langfuse.observation.parent_id"  # one that Langfuse never received
OF_TRACE = {"userId": "user.id", "sessionId": "session.id", "tags": "langfuse.trace.tags"}

_PAUSE_BEFORE_REPEAT_NS = NS_PER_S
_PAUSE_BEFORE_ANY_NS = 30 * NS_PER_S
_NUMBERS = re.compile("[0-9]+")


@dataclass
class Turn:
    tops: list[Span]  # in order of start
    end_ns: int


def find_turns(tops: list[Span], spans: list[Span]) -> list[Turn]:
    ends = last_ends(spans)
    turns: list[Turn] = []
    for top in sorted(tops, key=lambda top: (top.start_ns, top.id)):
        if not turns or _opens_turn(top, turns[-1]):
            turns.append(Turn([], top.end_ns))
        turns[-1].tops.append(top)
        turns[-1].end_ns = max(turns[-1].end_ns, ends[top.id])
    return turns


def _opens_turn(top: Span, before: Turn) -> bool:
    first, pause_ns = before.tops[0], top.start_ns - before.end_ns
    if top.name == first.name == top.attributes.get(TRACE_NAME):
        return True
    caller, first_caller = top.attributes.get(OUTER_PARENT), first.attributes.get(OUTER_PARENT)
    if caller and first_caller and caller != first_caller:
        return pause_ns >= 0
    if _NUMBERS.sub("", top.name) == _NUMBERS.sub("", first.name):
        return pause_ns >= _PAUSE_BEFORE_REPEAT_NS
    return pause_ns >= _PAUSE_BEFORE_ANY_NS


def root_id(trace_id: int, first_top: Span | None = None) -> int:
    """Without `first_top`, that of the root around a whole trace."""
    if first_top is None:
        return derived_id(trace_id, "langfuse")
    return derived_id(trace_id, "langfuse", first_top.id)


def is_named_apart(top: Span) -> bool:
    return bool(top.attributes.get(TRACE_NAME, top.name) != top.name)


def needs_root(turn: Turn, is_only_turn: bool) -> bool:
    return len(turn.tops) > 1 or (is_only_turn and is_named_apart(turn.tops[0]))


def with_root(turn: Turn, own_id: int) -> list[Span]:
    """A new root, and then the turn's tops as its children. It ends as its last step did."""
    first = turn.tops[0]
    steps = [top for top in turn.tops if top.attributes.get(TYPE) != "event" or top.failed]
    steps = steps or turn.tops
    last = max(steps, key=lambda top: (top.end_ns, top.failed))
    attributes = {
        key: first.attributes[key] for key in OF_TRACE.values() if key in first.attributes
    }
    if any(top.unfinished and top.end_ns >= steps[-1].start_ns for top in steps):
        attributes[names.UNFINISHED] = True
    root = Span(
        id=own_id,
        parent_id=0,
        name=str(first.attributes.get(TRACE_NAME, "trace")),
        start_ns=first.start_ns,
        end_ns=turn.end_ns,
        failed=last.failed,
        message=last.message if last.failed else "",
        attributes=attributes,
        resource=first.resource,
    )
    return [root, *(replace(top, parent_id=own_id) for top in turn.tops)]
