"""Levers that make some requests like others: misses like hits, and cold ones like warm ones."""

import numpy as np
import polars as pl

from tailgate_analysis.stats import Flags, Floats
from tailgate_analysis.text import counted, listed
from tailgate_analysis.whatif.replay import Edit, Replay
from tailgate_budgets import TailgateError

_FEWEST_EXAMPLES = 5
_DIFFERS = 0.75  # a step is part of the difference if one kind's mean is below this share
_NOTICEABLE = 0.01  # of the mean request


def evenly(among: Flags, share: float, size: Floats, offset: float) -> Flags:
    """A share of them, spread evenly from the smallest to the largest, which a lottery is not."""
    rows = np.flatnonzero(among)
    marks = np.floor(np.arange(len(rows) + 1) * share + offset)
    chosen = np.zeros(len(among), np.bool_)
    chosen[rows[np.argsort(size[rows], kind="stable")]] = np.diff(marks) > 0
    return chosen


def raise_hit_rate(replay: Replay, edit: Edit, rate: float, offset: float) -> str:
    hit, miss = (_having(replay, pl.col("cache_hit") == value) for value in (True, False))
    if not (hit | miss).any():
        raise TailgateError(
            f"no request of {replay.action!r} says whether a cache hit; "
            'record it with tailgate.tag({"cache.hit": ...})'
        )
    hit &= _having(replay, pl.col("status") == "ok")
    if hit.sum() < _FEWEST_EXAMPLES:
        raise TailgateError(
            f"{counted(hit.sum(), 'recorded hit')} cannot tell what a hit saves; widen the "
            "window, or --remove the steps that a hit would skip"
        )
    weight = replay.requests["weight"].to_numpy()
    now = 1 - weight[miss].sum() / weight[_having(replay, pl.col("cache_hit").is_not_null())].sum()
    if rate <= now:
        raise TailgateError(f"the cache's hit rate is already {now:.1%}; name a higher one")
    chosen = evenly(miss, (rate - now) / (1 - now), replay.length[: len(miss)], offset)
    saved = _make_alike(replay, edit, miss, hit, chosen)
    return (
        f"The hit rate is {now:.0%} now. Any miss is as likely as another to become a hit, and "
        f"then {saved} as the recorded hits do."
    )


def warm_up(replay: Replay, edit: Edit) -> str:
    cold, warm = _having(replay, pl.col("cold_start")), _having(replay, ~pl.col("cold_start"))
    loading = replay.is_step("model_load")
    if not (cold.any() or loading.any()):
        raise TailgateError(f"no cold start of {replay.action!r} is among the requests replayed")
    if warm.sum() < _FEWEST_EXAMPLES:
        raise TailgateError("too few requests are warm to tell what a cold start costs; send more")
    edit.factor[loading] = 0
    words = ["No call waits for a model to load."] * bool(loading.any())
    if cold.any():
        saved = _make_alike(replay, edit, cold, warm, cold)
        words.append(f"A cold request ({cold.sum():,} here) {saved} as the warm ones do.")
    return " ".join(words)


def _having(replay: Replay, condition: pl.Expr) -> Flags:
    ours = condition.fill_null(False) & (pl.col("action") == replay.action)
    return replay.requests.select(ours).to_series().to_numpy().copy()


def _make_alike(replay: Replay, edit: Edit, these: Flags, those: Flags, chosen: Flags) -> str:
    """In each step that differs, a chosen request takes the time at its own rank among `those`."""
    count, shorter = len(these), []
    own = replay.own_ns * replay.structure.live
    noticeable = _NOTICEABLE * replay.length[:count][these].mean()
    for step, node in replay.nodes_by_step.items():
        request = replay.request[node]
        spent = np.bincount(request, own[node], count)
        ours, theirs = spent[these], spent[those]
        if replay.waits[node].all():
            visits = np.bincount(request, minlength=count)
            if visits[those].mean() < 0.1 * visits[these].mean():
                edit.factor[node[chosen[request]]] = 0
        elif theirs.mean() < _DIFFERS * ours.mean():
            rank = (np.argsort(np.argsort(ours, kind="stable")) + 0.5) / len(ours)
            wanted = np.quantile(theirs, rank, method="inverted_cdf")
            factor = np.ones(count)
            factor[these] = np.minimum(wanted / np.maximum(ours, 1), 1)
            edit.factor[node] *= np.where(chosen, factor, 1)[request]
            shorter += [step] * bool(ours.mean() - theirs.mean() > noticeable)
        elif ours.mean() < _DIFFERS * theirs.mean() and not ours.any():
            edit.extra_ns[:count][chosen] += theirs.mean()
    return f"spends as little in {listed(shorter)}" if shorter else "takes about as long"
