"""A day of simulated traffic, as the spans that the SDK would have sent."""

import heapq
import json
from collections.abc import Callable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tailgate import attributes as names
from tailgate_collector.span_table import Kind
from tailgate_demo import scenario
from tailgate_demo.scenario import Floats, Model, Prompt, Spread
from tailgate_demo.stacks import sampled
from tailgate_demo.traces import Attributes, Flags, Traces, as_span_table, only

_HOUR_NS = 3_600 * 10**9
# The daily curve follows `now` and not the clock, so that the story is the same at any hour.
_PEAK_HOURS_AGO = 6
_DAILY_SWING = 0.45
_BURST_RATE = 0.012  # requests that bring others with them, to the same region
_BURST_SIZE = 4
_COLD_RATE = 0.001
_COLD_START = Spread(450, 0.3)


class _Day(Traces):
    """One action's requests: when they came, from whom, and to which release."""

    def __init__(self, rng: np.random.Generator, action: str, now_ns: int) -> None:
        self.action = action
        hours_ago = _arrivals(rng, scenario.REQUESTS_PER_S[action])
        super().__init__(rng, now_ns - (hours_ago * _HOUR_NS).astype(np.int64))
        later = [hours_ago <= release.hours_ago for release in scenario.RELEASES[1:]]
        self.release = np.sum(later, axis=0)
        self.region = self._pick(scenario.REGIONS)
        self._bunch()
        self.tier = pl.Series(list(scenario.TIERS)).gather(self._pick(scenario.TIERS))
        self.cold = self.chance(_COLD_RATE)
        self.clock += self.cold * self.draw(_COLD_START)
        self.jobs: Traces | None = None

    def draw(self, spread: Spread) -> Floats:
        return spread.many(self.rng, self.count)

    def run(
        self,
        step: str,
        where: Flags | None = None,
        tags: Attributes | None = None,
        extra_ms: Floats | float = 0,
    ) -> None:
        ms = self.draw(scenario.STEPS[step]) + extra_ms
        self.step(step, ms, where, {**(tags or {}), **sampled(self.action, step, ms)})

    def _bunch(self) -> None:
        first = np.flatnonzero(self.chance(_BURST_RATE)[:-_BURST_SIZE])
        for behind in range(1, _BURST_SIZE):
            gap_ns = self.rng.integers(100_000_000, 250_000_000, len(first))
            self.start_ns[first + behind] = self.start_ns[first + behind - 1] + gap_ns
            for column in (self.region, self.release):
                column[first + behind] = column[first]

    def _pick(self, shares: dict[str, float]) -> NDArray[np.int64]:
        return self.rng.choice(len(shares), self.count, p=list(shares.values()))


class _Call:
    """A streamed model call in each request, drawn before it is known when it will start."""

    def __init__(self, day: _Day, model: Model, prompt: Prompt, turn: int = 1) -> None:
        self.day, self.model = day, model
        self.fails = day.chance(scenario.MODEL_ERROR_RATE)
        self.is_cut = day.chance(scenario.CANCEL_RATE) & ~self.fails
        self.input_tokens = (day.draw(prompt.input_tokens) * turn).astype(np.int64)
        read = np.where(self.is_cut, day.rng.uniform(0.2, 0.8, day.count), 1)
        self.output_tokens = (day.draw(prompt.output_tokens) * read).astype(np.int64)
        self.prefill = self.input_tokens * day.draw(model.prefill_per_token)
        self.per_token = day.draw(model.decode_per_token)
        self.decode = (self.output_tokens - 1) * self.per_token * ~self.fails
        self.first_token = day.draw(model.network) + self.prefill
        self.length = self.first_token + self.decode + 0.1

    def make(self, rows: Flags) -> Floats:
        """Add the call to `rows`, and return when its first token came in each request."""
        day, model = self.day, self.model
        first_output = day.clock + self.first_token
        day.failed |= rows & self.fails
        day.cancelled |= rows & self.is_cut
        day.child(f"chat {model.name}", self.length, rows, self._attributes(), Kind.CLIENT)
        return first_output

    def _attributes(self) -> Attributes:
        streamed = {
            names.TIME_TO_FIRST_CHUNK: self.first_token / 1000,
            names.CALL_FIRST_TOKEN_MS: self.first_token,
            names.CALL_LAST_TOKEN_MS: self.first_token + self.decode,
            names.CALL_TIME_PER_TOKEN_MS: self.per_token,
            names.CALL_LONGEST_GAP_MS: self.per_token + self.day.draw(Spread(1, 0.5)),
        }
        reported: dict[str, object] = {
            names.INPUT_TOKENS: self.input_tokens,
            names.OUTPUT_TOKENS: self.output_tokens,
        }
        if self.model.self_hosted:
            reported |= {names.ENGINE_PREFILL_MS: self.prefill, names.ENGINE_DECODE_MS: self.decode}
        whole = ~(self.fails | self.is_cut)
        return {
            names.MODEL_CALL: True,
            names.OPERATION: "chat",
            names.REQUEST_MODEL: self.model.name,
            names.PROVIDER: self.model.provider,
            names.REQUEST_STREAM: True,
            **{key: only(~self.fails, value) for key, value in streamed.items()},
            **{key: only(whole, value) for key, value in reported.items()},
        }


def simulate(now_ns: int, seed: int = 0) -> pl.DataFrame:
    """The spans of the 24 hours up to `now_ns`, in the collector's span table."""
    rng = np.random.default_rng(seed)
    resources = pl.Series(
        json.dumps(scenario.resource(release, region), separators=(",", ":"))
        for release in scenario.RELEASES
        for region in scenario.REGIONS
    )
    frames = []
    for action in scenario.REQUESTS_PER_S:
        day = _Day(rng, action, now_ns)
        tags = {**_ACTIONS[action](day), names.COLD_START: only(day.cold, True)}
        spans = day.finish(action, {scenario.TIER: day.tier, **tags}, now_ns)
        if day.jobs:
            spans = spans.vstack(day.jobs.finish(scenario.JOB_RUN, {}, now_ns, Kind.CONSUMER))
        deployment = day.release * len(scenario.REGIONS) + day.region
        frames.append(spans.with_columns(resource=resources.gather(deployment[spans["row"]])))
    return as_span_table(pl.concat(frames))


def _arrivals(rng: np.random.Generator, per_s: float) -> Floats:
    """Hours ago, oldest first: a Poisson process whose rate follows the daily curve."""
    peak = 1 + _DAILY_SWING
    hours_ago = -np.sort(-rng.uniform(0, 24, rng.poisson(per_s * peak * 86_400)))
    level = 1 + _DAILY_SWING * np.cos((hours_ago - _PEAK_HOURS_AGO) * 2 * np.pi / 24)
    return hours_ago[rng.uniform(0, peak, len(hours_ago)) < level]


def _chat(day: _Day) -> Attributes:
    hit = day.chance(scenario.CACHE_HIT_RATE)
    day.run("auth")
    day.run("cache", tags={names.CACHE_HIT: hit})
    day.run("embed", ~hit)
    extra_ms = np.array([release.chat_search_extra_ms for release in scenario.RELEASES])
    day.run("ann_search", ~hit, extra_ms=extra_ms[day.release])
    fast = (day.tier == scenario.FAST_TIER).to_numpy()
    hard = day.chance(scenario.HARD_QUESTION_RATE) & ~fast
    served = {scenario.SMALL: ~(fast | hard), scenario.LARGE: hard, scenario.FAST: fast}
    first_output, quality = np.zeros(day.count), np.zeros(day.count)
    for model, rows in served.items():
        call = _Call(day, model, scenario.CHAT)
        if model.self_hosted:
            _wait_for_slot(day, rows, call.length)
        first_output[rows], quality[rows] = call.make(rows)[rows], model.quality
    day.run("post_processing")
    return _answer(day, first_output, quality)


def _search(day: _Day) -> Attributes:
    day.run("auth")
    fork = day.clock
    day.run("keyword_search")
    keywords_done, day.clock = day.clock, fork
    day.run("embed")
    day.run("ann_search")
    day.clock = np.maximum(day.clock, keywords_done)
    day.run("rerank")
    return {}


def _summarize(day: _Day) -> Attributes:
    day.run("auth")
    day.run("fetch_document")
    first_output = _Call(day, scenario.LARGE, scenario.SUMMARY).make(day.running)
    day.run("post_processing")
    return _answer(day, first_output, scenario.LARGE.quality)


def _autocomplete(day: _Day) -> Attributes:
    day.run("auth")
    stall_ms = day.chance(scenario.LOOKUP_STALL_RATE) * day.draw(scenario.LOOKUP_STALL)
    day.run("prefix_lookup", extra_ms=stall_ms)
    return {}


def _agent(day: _Day) -> Attributes:
    begins = day.chance(scenario.NEW_SESSION_RATE)
    first = np.maximum.accumulate(np.arange(day.count) * begins)  # the row that began its session
    day.tier, day.region = day.tier.gather(first), day.region[first]
    day.run("auth")
    rows = day.running
    for turn in range(1, scenario.MOST_TURNS):
        _Call(day, scenario.FAST, scenario.AGENT, turn).make(rows)
        rows = rows & day.running & day.chance(scenario.ANOTHER_TURN_RATE)
        chosen = day.rng.choice(scenario.TOOLS, day.count)
        for tool in scenario.TOOLS:
            digest = "simulated-" + pl.Series(day.rng.integers(8, size=day.count)).cast(pl.String)
            tags = {
                names.OPERATION: "execute_tool",
                names.TOOL_NAME: tool,
                names.TOOL_DIGEST: digest,
            }
            day.run(tool, rows & (chosen == tool), tags)
    _Call(day, scenario.FAST, scenario.AGENT, scenario.MOST_TURNS).make(rows)
    return {names.SESSION: "simulated-" + pl.Series(first).cast(pl.String)}


def _upload(day: _Day) -> Attributes:
    day.run("auth")
    day.run("store_file")
    sending_ms = day.draw(scenario.STEPS[scenario.JOB_SENT])
    day.jobs = day.send(scenario.JOB_SENT, sending_ms, day.draw(scenario.BROKER_WAIT))
    for step in scenario.JOB_STEPS:
        day.jobs.step(step, day.draw(scenario.STEPS[step]))
    return {}


def _answer(day: _Day, first_output: Floats, quality: Floats | float) -> Attributes:
    score = day.rng.normal(quality, scenario.QUALITY_SIGMA, day.count).clip(0, 1)
    return {
        names.STREAMING: True,
        names.FIRST_OUTPUT_MS: only(~day.failed, first_output),
        names.SCORE_PREFIX + scenario.QUALITY: only(day.running, score),
    }


def _wait_for_slot(day: _Day, rows: Flags, held_ms: Floats) -> None:
    """Serve each region's requests in order of arrival, as a semaphore does."""
    arrives = (day.start_ns - day.start_ns[0]) / 1e6 + day.clock
    order = np.flatnonzero(rows)[np.argsort(arrives[rows])]
    free_at = [[0.0] * scenario.MODEL_SLOTS for _ in scenario.REGIONS]
    waiting_until: list[list[float]] = [[] for _ in scenario.REGIONS]
    wait, depth = np.zeros(day.count), np.zeros(day.count, np.int64)
    columns = (order, day.region[order], arrives[order], held_ms[order])
    for row, region, at, held in zip(*(column.tolist() for column in columns), strict=True):
        starts = max(at, free_at[region][0]) + 0.01
        heapq.heapreplace(free_at[region], starts + held + 0.05)
        ahead = [until for until in waiting_until[region] if until > at]
        wait[row], depth[row], waiting_until[region] = starts - at, len(ahead), [*ahead, starts]
    day.step("queue", wait, rows, {names.QUEUE_DEPTH: depth})


_ACTIONS: dict[str, Callable[[_Day], Attributes]] = {
    "chat": _chat,
    "search": _search,
    "summarize": _summarize,
    "autocomplete": _autocomplete,
    "agent": _agent,
    "upload": _upload,
}
