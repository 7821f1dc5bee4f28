"""An agent's time: by its number of turns, turn by turn, and by tool."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import polars as pl

from tailgate_analysis.explain.relations import Measure, Relation, relate
from tailgate_analysis.selection import TURNS, Traffic
from tailgate_analysis.stats import Distribution
from tailgate_sql.read import any_of, column_expression, compare

_MOST_TURNS = 20
_MOST_TOOLS = 15
_MOST_REQUESTS = 5000

_Scale = Callable[[int], int]


@dataclass(frozen=True)
class Turn:
    """Medians, over the requests that got so far. None where none of them has the figure."""

    number: int
    share: float  # of all requests
    model_ms: float | None
    tools_ms: float | None  # summed over the tools that followed the model call, where any did
    input_tokens: float | None


@dataclass(frozen=True)
class Tool:
    name: str
    calls: int
    ms_per_request: float
    median_ms: float
    p95_ms: float
    error_rate: float
    repeat_rate: float | None  # among its calls whose arguments are known


@dataclass(frozen=True)
class Repeats:
    compared: int  # tool calls whose arguments are known
    unknown: int
    share: float  # of all requests, those with a repeated call
    ms_each: float  # the mean time that such a request spends in repeats


@dataclass(frozen=True)
class AgentWork:
    requests: int  # looked at
    by_turns: Relation | None
    turns: list[Turn]
    most_turns: int
    tools: list[Tool]  # by falling time per request
    tools_left_out: int
    repeats: Repeats


def has_turns(traffic: Traffic, action: str) -> bool:
    """Whether any of its requests calls a model several times, or a tool."""
    several = any_of(compare("model_calls", ">", 1), compare("tool_calls", ">", 0))
    chosen = traffic.filter(action).where(several)
    return not traffic.reader.requests(chosen, "span", limit=1).is_empty()


def agent_work(traffic: Traffic, action: str) -> AgentWork:
    sample, chosen = traffic.detail(action), traffic.sampled(action, _MOST_REQUESTS)
    turns = Measure(sample.measures[TURNS], column_expression("model_calls"))
    duration = Measure(sample.duration, column_expression("duration"))
    weights = traffic.reader.requests(chosen, "weight")["weight"]
    total, calls = float(weights.sum()), traffic.reader.calls(chosen)
    tools = calls.filter("is_tool")
    time_by_tool = tools.group_by("name").agg(ms=pl.col("duration_ms").dot("weight"))
    slowest = time_by_tool.sort(-pl.col("ms"), "name").head(_MOST_TOOLS)
    in_all = partial(traffic.scaled, action, chosen=chosen, looked_at=len(weights))
    most_turns = max(calls["turn"].unique(), default=0)
    return AgentWork(
        len(weights),
        relate(traffic, action, turns, duration),
        [
            _turn(number, calls.filter(turn=number), total)
            for number in range(1, min(most_turns, _MOST_TURNS) + 1)
        ],
        most_turns,
        [_tool(name, tools.filter(name=name), ms / total, in_all) for name, ms in slowest.rows()],
        len(time_by_tool) - len(slowest),
        _repeats(tools, total, in_all),
    )


def _turn(number: int, calls: pl.DataFrame, total: float) -> Turn:
    model = calls.filter(~pl.col("is_tool"))
    return Turn(
        number,
        float(model["weight"].sum()) / total,
        _median(model, "duration_ms"),
        _median(_by_request(calls.filter("is_tool")), "duration_ms"),
        _median(model, "input_tokens"),
    )


def _tool(name: str, calls: pl.DataFrame, ms_per_request: float, in_all: _Scale) -> Tool:
    times = _distribution(calls, "duration_ms")
    compared = calls.drop_nulls("repeated")
    return Tool(
        name,
        in_all(len(calls)),
        ms_per_request,
        times.quantile(0.5),
        times.quantile(0.95),
        _mean(calls, "failed"),
        _mean(compared, "repeated") if len(compared) else None,
    )


def _repeats(tools: pl.DataFrame, total: float, in_all: _Scale) -> Repeats:
    requests = _by_request(tools.filter("repeated"))
    return Repeats(
        in_all(tools["repeated"].count()),
        in_all(tools["repeated"].null_count()),
        float(requests["weight"].sum()) / total if len(requests) else 0,
        _mean(requests, "duration_ms") if len(requests) else 0,
    )


def _by_request(calls: pl.DataFrame) -> pl.DataFrame:
    return calls.group_by("request").agg(pl.col("duration_ms").sum(), pl.col("weight").first())


def _distribution(rows: pl.DataFrame, column: str) -> Distribution:
    return Distribution(rows[column].cast(pl.Float64).to_numpy(), rows["weight"].to_numpy())


def _median(rows: pl.DataFrame, column: str) -> float | None:
    known = rows.drop_nulls(column)
    return _distribution(known, column).quantile(0.5) if len(known) else None


def _mean(rows: pl.DataFrame, column: str) -> float:
    return float(rows.select((pl.col(column) * pl.col("weight")).sum() / pl.sum("weight")).item())
