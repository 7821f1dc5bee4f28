"""Python stacks of running threads and suspended tasks, as folded lines."""

import gc
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from pathlib import PurePath
from types import CodeType, FrameType
from typing import Any

_MAX_DEPTH = 64
_MAX_BYTES = 59_000
_OWN_FOLDER = str(PurePath(__file__).parents[1] / "_")
_PLAIN = str.maketrans(";\n\r", ",  ")
_AWAITERS = (("cr_frame", "cr_await"), ("ag_frame", "ag_await"), ("gi_frame", "gi_yieldfrom"))

OTHER_STACKS = "(other stacks)"


def running_stack(frame: FrameType | None, task: Any) -> str:
    """From the thread's start, or from the task's if one is running."""
    root = getattr(task.get_coro(), "cr_frame", None) if task is not None else None
    frames = []
    while frame is not None:
        frames.append(frame)
        frame = None if frame is root else frame.f_back
    return _fold(reversed(frames))


def awaiting_stack(task: Any) -> str:
    return f"{_fold(_awaiting_frames(task))};(await)"


def folded_lines(stacks: Mapping[str, int]) -> str:
    """Longest first. What does not fit is summed in the last line."""
    lines, size, rest = [], 0, 0
    for stack, ns in sorted(stacks.items(), key=lambda item: -item[1]):
        line = f"{stack} {ns / 1e6:.1f}"
        length = len(line.encode(errors="replace")) + 1
        if stack == OTHER_STACKS or size + length > _MAX_BYTES:
            rest += ns
        else:
            lines.append(line)
            size += length
    return "\n".join([*lines, f"{OTHER_STACKS} {rest / 1e6:.1f}"] if rest else lines)


def _awaiting_frames(task: Any) -> Iterator[FrameType]:
    awaited = task.get_coro()
    for _ in range(4 * _MAX_DEPTH):
        if type(awaited).__name__ in ("async_generator_asend", "async_generator_athrow"):
            awaited = gc.get_referents(awaited)[0]  # it has no attribute for its generator
        for frame_name, next_name in _AWAITERS:
            if frame := getattr(awaited, frame_name, None):
                yield frame
                awaited = getattr(awaited, next_name)
                break
        else:
            task = getattr(task, "_fut_waiter", None)
            if not hasattr(task, "get_coro"):
                return
            awaited = task.get_coro()


def _fold(frames: Iterable[FrameType]) -> str:
    labels = [f"{label}:{frame.f_lineno})" for frame in frames if (label := _label(frame.f_code))]
    return ";".join(labels[-_MAX_DEPTH:]) or "(unknown)"


@lru_cache(maxsize=4096)
def _label(code: CodeType) -> str:
    if code.co_filename.startswith(_OWN_FOLDER):
        return ""
    file = "/".join(PurePath(code.co_filename).parts[-2:])
    return f"{code.co_qualname[:100]} ({file[-100:]}".translate(_PLAIN)
