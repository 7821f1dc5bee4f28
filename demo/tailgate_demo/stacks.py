"""Made-up Python stacks for steps that pass their budgets, as the SDK's profiler reports them."""

from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl

from tailgate import attributes as names
from tailgate_analysis.profiles import BLOCKED_BY
from tailgate_budgets import load
from tailgate_demo import BUDGETS_PATH
from tailgate_demo.scenario import Floats
from tailgate_demo.traces import Attributes, only

_SAMPLE_EVERY_MS = 10


class _Stack(NamedTuple):
    frames: str
    share: float
    on_cpu: bool = False


def _at(*calls: str) -> str:
    """Each call is `function file:line`, or a remark in brackets."""
    return ";".join(
        call if call.startswith("(") else "{} (simulated/{})".format(*call.split())
        for call in calls
    )


_SEARCH = ("retrieve retrieval.py:52", "Index.search index.py:88")
_LOGGING = ("log_answer audit.py:23", "dumps encoder.py:200")
_STACKS = {
    "ann_search": (
        _Stack(
            _at(*_SEARCH, "filter_by_access access.py:41", "Pool.fetch db.py:117", "(await)"), 14
        ),
        _Stack(_at(*_SEARCH, "filter_by_access access.py:44", "parse_rules access.py:19"), 3, True),
        _Stack(_at(*_SEARCH, "Client.query vectors.py:64", "(await)"), 2),
        _Stack(_at(*_SEARCH, "Client.query vectors.py:64", "(await)", BLOCKED_BY, *_LOGGING), 1),
    ),
    "embed": (
        _Stack(_at("embed embedding.py:30", "Encoder.forward encoder.py:75"), 16, True),
        _Stack(_at("embed embedding.py:28", "tokenize tokens.py:12"), 4, True),
    ),
    "rerank": (
        _Stack(_at("rerank ranking.py:37", "CrossEncoder.score ranking.py:81"), 17, True),
        _Stack(_at("rerank ranking.py:35", "tokenize tokens.py:12"), 3, True),
    ),
    "post_processing": (
        _Stack(_at("finish answer.py:66", "add_citations citations.py:48"), 12, True),
        _Stack(
            _at("finish answer.py:70", "Cache.put cache.py:31", "(await)", BLOCKED_BY, *_LOGGING), 8
        ),
    ),
}


def sampled(action: str, step: str, ms: Floats) -> Attributes:
    """The profile of each call that took `ms`, where that is a sample or more over its budget."""
    stacks, budget = _STACKS.get(step), _budgets().get((action, step))
    if stacks is None or budget is None:
        return {}
    rng = np.random.default_rng(len(ms))  # its own, so that the timings do not depend on it
    past = np.maximum(ms - budget, 0) // _SAMPLE_EVERY_MS * _SAMPLE_EVERY_MS
    times = rng.dirichlet([stack.share for stack in stacks], len(ms)) * past[:, None]
    cpu = times @ np.array([stack.on_cpu for stack in stacks])
    lines = [
        stack.frames + " " + pl.lit(pl.Series(column.round(1))).cast(pl.String)
        for stack, column in zip(stacks, times.T, strict=True)
    ]
    values = {
        names.PROFILE_STACKS: pl.select(pl.concat_str(lines, separator=r"\n")).to_series(),
        names.PROFILE_SAMPLED_MS: past,
        names.PROFILE_CPU_MS: cpu,
        names.PROFILE_WAIT_MS: np.maximum(past - cpu, 0),
        names.PROFILE_GC_MS: cpu * rng.uniform(0, 0.2, len(ms)),
        names.PROFILE_LOOP_BLOCKED_MS: cpu
        + times @ np.array([BLOCKED_BY in s.frames for s in stacks]),
    }
    return {key: only(past > 0, value) for key, value in values.items()}


@cache
def _budgets() -> dict[tuple[str, str | None], float]:
    lines = (line for line in load(BUDGETS_PATH).lines() if line.segment is None)
    return {(line.action, line.step): line.target for line in lines}
