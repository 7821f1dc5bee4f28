"""Levers on tokens: shorter answers, no reasoning, a warmer prefix cache, and streaming."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
import polars as pl

from tailgate_analysis.stats import Flags, Floats, Ints, median_fit
from tailgate_analysis.whatif.arrays import last_of_each, nearest, outermost
from tailgate_analysis.whatif.likeness import evenly
from tailgate_analysis.whatif.replay import GENERATING, Edit, Replay
from tailgate_budgets import TailgateError

TOKEN_LEVERS = ("shorten-output", "max-tokens", "no-reasoning", "prefix-hit-rate")

_FEWEST_TO_FIT = 20
_FIT_ROUNDS = 8
_LEAST_SPREAD = 0.05


class ModelCalls:
    """A row for each call. A timed one has a prefill or a decode below it; a bare one has not."""

    def __init__(self, replay: Replay) -> None:
        self.replay, parent = replay, replay.parent
        timed = np.zeros(replay.size, np.bool_)
        phases = outermost(parent, replay.is_step("prefill", "reasoning", "decode"))
        timed[parent[phases & replay.structure.holds]] = True
        generates = pl.col("operation").is_in(GENERATING) | (pl.col("output_tokens") > 0)
        is_call = timed | replay.nodes.select(generates.fill_null(False)).to_series().to_numpy()
        is_call &= replay.of_action & (timed | ~replay.within(timed))
        around = nearest(parent, is_call)[parent[is_call & (parent >= 0)]]
        is_call[around[(around >= 0) & ~timed[around]]] = False  # a wrapper repeats its calls
        self.node: Ints = np.flatnonzero(is_call)
        self.bare: Flags = ~timed[self.node]
        self._row = np.append(np.cumsum(is_call) - 1, -1)[nearest(parent, is_call)]
        usage = replay.usage(self.node)
        self._model = usage["model"].fill_null("").rank("dense").to_numpy()
        self.prompt, cached, output, reasoning = usage.drop("model").cast(pl.Float64).to_numpy().T
        self.cached, self.reasoning = np.nan_to_num(cached), np.nan_to_num(reasoning)
        self.visible = np.maximum(output - self.reasoning, 1)
        self.uncached = np.maximum(self.prompt - self.cached, 0)
        self._phases = {step: self._phase(step) for step in ("prefill", "reasoning", "decode")}
        self.prefill_ns, self.reasoning_ns, self.decode_ns = (
            np.bincount(self._row[node], replay.own_ns[node], len(self.node))
            for node in self._phases.values()
        )
        seen = np.flatnonzero((replay.nodes["source"] == "client").fill_null(False).to_numpy())
        # A provider that hides its reasoning seems, to its client, to have a long prefill.
        self._hidden = np.isin(self.node, parent[seen]) & (self.reasoning_ns == 0)
        self._in_decode = ~self._hidden & (self.reasoning_ns == 0)

    def _phase(self, step: str) -> Ints:
        return np.flatnonzero(self.replay.is_step(step) & (self._row >= 0))

    @cached_property
    def _bare_costs(self) -> Floats:
        """Nanoseconds of each bare call for each prompt token, and for each output token."""
        counts = np.column_stack([np.nan_to_num(self.uncached), self.visible + self.reasoning])
        return self._slopes(self.bare, self.replay.length[self.node], counts)

    @cached_property
    def _hidden_ns(self) -> Floats:
        each = self.decode_ns / np.maximum(self.visible - 1, 1)
        hidden: Floats = np.nan_to_num(each * self.reasoning) * self._hidden
        return hidden.clip(max=self.prefill_ns)

    @cached_property
    def _prompt_costs(self) -> Floats:
        ns = self.prefill_ns - self._hidden_ns
        return self._slopes(~self.bare, ns, self.uncached[:, None])[:, 0]

    def _slopes(self, among: Flags, ns: Floats, counts: Floats) -> Floats:
        """Fitted for each model, in proportion to each call's own speed. NaN where none fits."""
        slopes = np.full(counts.shape, np.nan)
        among = among & np.isfinite(counts).all(axis=1) & (ns > 0)
        for model in np.unique(self._model[among]):
            rows = np.flatnonzero(among & (self._model == model))
            varies = counts[rows].std(axis=0) > _LEAST_SPREAD * counts[rows].mean(axis=0)
            if len(rows) >= _FEWEST_TO_FIT and varies.any():
                terms = np.column_stack([np.ones(len(rows)), counts[rows][:, varies]])
                least = 0.01 * float(np.median(ns[rows]))
                fitted = median_fit(terms, ns[rows], _FIT_ROUNDS, least).clip(0)
                speed = ns[rows] / np.maximum(terms @ fitted, 1)
                slopes[np.ix_(rows, varies)] = np.outer(speed, fitted[1:])
        return slopes

    def change(self, edit: Edit, levers: Mapping[str, float], offset: float) -> list[str]:
        if not len(self.node):
            raise TailgateError(
                f"{self.replay.action!r} has no recorded model call; time one with tailgate.llm()"
            )
        share, words = levers.get("shorten-output", 1), []
        visible = np.clip(self.visible * share, 1, levers.get("max-tokens", np.inf))
        reasoning = self.reasoning * ("no-reasoning" not in levers)
        if "max-tokens" in levers and np.isnan(visible).all():
            raise TailgateError("no model call counts its output tokens; try --scale decode=0.5")
        if "shorten-output" in levers or "max-tokens" in levers:
            words.append("No later step gains from fewer tokens.")
        if "no-reasoning" in levers:
            if not (self.reasoning.any() or self.reasoning_ns.any()):
                raise TailgateError(f"no model call of {self.replay.action!r} records reasoning")
            edit.factor[self._phases["reasoning"]] = 0
            words.append("Answers stay as long without reasoning; their quality is not predicted.")
        before = self.visible + self.reasoning * self._in_decode - 1
        after = visible + reasoning * self._in_decode - 1
        left = np.where(before == 0, 1, after / np.maximum(before, 1))
        self._scale(edit, "decode", np.nan_to_num(left, nan=share))

        fewer = np.nan_to_num(self.visible - visible) + self.reasoning - reasoning
        prefill_saved = self._hidden_ns * ("no-reasoning" in levers)
        bare_saved = np.zeros(len(self.node))
        if (self.bare & ((fewer > 0) | (share < 1))).any():
            bare_saved += self._per_output_token(words) * fewer
        if "prefix-hit-rate" in levers:
            spared = self._newly_cached(levers["prefix-hit-rate"], offset, words)
            in_proportion = (self.prefill_ns - self._hidden_ns) / np.maximum(self.uncached, 1)
            cost = np.where(np.isnan(self._prompt_costs), in_proportion, self._prompt_costs)
            prefill_saved = prefill_saved + np.nan_to_num(cost * spared)
            bare_saved += np.nan_to_num(self._bare_costs[:, 0] * spared)
        self._scale(edit, "prefill", 1 - prefill_saved / np.maximum(self.prefill_ns, 1))
        inside = np.flatnonzero((self._row >= 0) & self.bare[self._row])
        kept = 1 - bare_saved / np.maximum(self.replay.length[self.node], 1)
        edit.factor[inside] *= kept.clip(0)[self._row[inside]]
        return words

    def _scale(self, edit: Edit, step: str, factor: Floats) -> None:
        node = self._phases[step]
        edit.factor[node] *= factor.clip(0)[self._row[node]]

    def _per_output_token(self, words: list[str]) -> Floats:
        cost = self._bare_costs[:, 1]
        if not np.isnan(cost).all():
            words.append("A call with no phases is split by how its time follows its tokens.")
        elif self.bare.all():
            raise TailgateError(
                "the model calls have no phases, and their token counts are missing, too few or "
                "too alike to tell what a token costs; record usage, or stream some calls"
            )
        return np.nan_to_num(cost)

    def _newly_cached(self, rate: float, offset: float, words: list[str]) -> Floats:
        prompt = np.nan_to_num(self.prompt)
        if not prompt.any():
            raise TailgateError("no model call counts its input tokens; try --scale prefill=0.5")
        if self.bare.all() and np.isnan(self._bare_costs[:, 0]).all():
            raise TailgateError(
                "the model calls have no phases, and their prompts are too few or too alike to "
                "tell what a token costs; stream some calls"
            )
        hit, now = self.cached > 0, self.cached.sum() / prompt.sum()
        if rate <= now:
            raise TailgateError(
                f"{now:.1%} of prompt tokens are already cached; name a higher rate"
            )
        missing, missed = rate * prompt.sum() - self.cached.sum(), ~hit & (prompt > 0)
        depth = self.cached.sum() / max(prompt[hit].sum(), 1)
        fitted = not (np.isnan(self._prompt_costs) & ~self.bare).all()
        prefill = "as fitted" if fitted else "in proportion, since prompts are too alike to fit"
        if missing <= depth * prompt[missed].sum():
            chosen = evenly(missed, missing / depth / prompt[missed].sum(), prompt, offset)
            spared, how = chosen * prompt * depth, "More calls hit, each as deeply as hits do now"
        else:
            shares = np.linspace(0, 1, 201)
            gains = [(share * prompt - self.cached).clip(0).sum() for share in shares]
            spared = (np.interp(missing, gains, shares) * prompt - self.cached).clip(0)
            how = "Every call gets the same share of its prompt from the cache"
        words.append(
            f"{now:.0%} of prompt tokens are cached now. {how}; prefill follows the rest {prefill}."
        )
        return np.asarray(spared)

    def streamed(self, times: Floats) -> Floats:
        """When each request's last call has its first token, in a run; NaN where it made none."""
        replay, node = self.replay, self.node
        live = np.flatnonzero(replay.structure.live[node])
        if not len(live):
            raise TailgateError(f"{replay.action!r} waits for no recorded model call to stream")
        first = times[replay.size + node]
        if self.bare.any():
            rest = self._per_output_token([]) * np.nan_to_num(self.visible - 1)
            length = first - times[node]
            first -= self.bare * length * np.minimum(rest / np.maximum(replay.length[node], 1), 1)
        np.minimum.at(first, self._row[self._phases["decode"]], times[self._phases["decode"]])
        last = live[last_of_each(replay.request[node[live]], replay.end[node[live]])]
        shown = np.full(len(replay.requests), np.nan)
        shown[replay.request[node[last]]] = first[last]
        return shown
