"""The tools. A docstring here is what the agent reads."""

import threading
from collections.abc import Callable
from functools import wraps
from importlib.metadata import version
from typing import Annotated, Any, Literal

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field

from tailgate_analysis import Connection, TailgateError
from tailgate_analysis.change import as_it_runs, regressions, regressions_view, why_none
from tailgate_analysis.selection import Selection, Traffic
from tailgate_analysis.traces import example_near, viewer_link
from tailgate_analysis.verdicts import conclusion, ranked_actions
from tailgate_analysis.whatif import KINDS, Study, from_options, rank
from tailgate_server.mcp_server.answers import MOST_ROWS, WARNING, answer
from tailgate_sql.query import Query, as_frame
from tailgate_sql.query.memory_cap import capped_for

_INSTRUCTIONS = (
    "Tailgate judges an application's latency against its budgets. Start with `verdicts`. "
    f"`unclear` and `no_data` are not passes. Times are milliseconds, and UTC. {WARNING}"
)
_READ_ONLY = ToolAnnotations(read_only_hint=True, open_world_hint=False)
_QUERY_SECONDS, _QUERY_BYTES = 20, 16 * 2**20
_MOST_SPANS = 20
_OF_A_STATUS = ("action", "segment", "step", "metric", "percentile", "verdict", "observed")
_OF_A_STATUS_TOO = ("low", "high", "target", "unit", "requests")
_OF_A_REQUEST = ("trace_id", "span_id", "action", "release", "status", "started_at", "duration_ms")
_LEVERS = ", ".join(
    f'"{name}": "{kind.example}"' if kind.example else f'"{name}": true'
    for name, kind in KINDS.items()
)

_turn = threading.Lock()  # a query's cap on memory is the whole process's

Action = Annotated[str | None, Field(description="An action's name, such as chat.")]
Since = Annotated[
    str | None, Field(description="An age such as 2h, a date, or all. Else the budgets' window.")
]
Release = Annotated[str | None, Field(description="A release's name, or latest.")]
Environment = Annotated[str | None, Field(description="Else production, or the busiest.")]


class _Tools:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def verdicts(
        self,
        action: Action = None,
        since: Since = None,
        release: Release = None,
        environment: Environment = None,
    ) -> str:
        """Whether each latency budget holds, worst first, with its 95% interval.

        A step's budget is listed if it does not hold, or if `action` is given.
        """
        traffic = self._connection.traffic(
            action, since=since, release=release, environment=environment
        )
        rows = [
            _known(status.as_row(), *_OF_A_STATUS, *_OF_A_STATUS_TOO) | _known(vars(status), "note")
            for each in ranked_actions(traffic)
            for status in (*each.own, *each.steps)
            if action or not status.budget.step or status.verdict != "ok"
        ]
        has_budgets = rows or not traffic.scope.requests
        words = conclusion(traffic) if has_budgets else "No budget applies, so nothing is judged"
        return answer({"conclusion": words} | _window(traffic), budgets=rows)

    def regressions(
        self, action: Action = None, since: Since = None, environment: Environment = None
    ) -> str:
        """What got slower, when, in which step and why. Open ones come first."""
        traffic = self._connection.traffic(action, since=since, environment=environment)
        found = regressions_view(regressions(traffic)).rows(named=True)
        kept = "summary", "action", "step", "cause", "release", "change_ms", "recovered_at"
        facts = {} if found else {"conclusion": why_none(traffic)}
        return answer(facts | _window(traffic), regressions=[_known(row, *kept) for row in found])

    def critical_path(
        self,
        action: Action = None,
        percentile: Annotated[float, Field(gt=0, le=100)] = 95,
        trace_id: Annotated[str | None, Field(description="In place of an action.")] = None,
        since: Since = None,
        release: Release = None,
    ) -> str:
        """The spans that a slow request waited for, longest first. Their times sum to its duration.

        The request is that of `trace_id`, or else the action's request at `percentile`.
        """
        span_id = None
        if not trace_id:
            traffic = self._connection.traffic(action, since=since, release=release)
            if not (near := example_near(traffic, traffic.only_action(), percentile)):
                raise TailgateError("no such request is stored; choose a later window")
            trace_id, span_id = near["trace_id"], near["span_id"]
        found = self._connection.waterfall(trace_id, span_id)
        bars = sorted((bar for bar in found.bars if bar.critical), key=lambda bar: -bar.critical_ms)
        spans = [
            {"name": bar.name, "step": bar.step, "critical_ms": bar.critical_ms}
            | {"start_ms": bar.start_ms}
            | _known(bar.span or {}, "service", "status_message")
            for bar in bars[:_MOST_SPANS]
        ]
        facts = _known(found.request, *_OF_A_REQUEST, "ttft_ms", "simulated")
        more = {
            "url": viewer_link(self._connection.source.budgets(), found.request),
            "smaller_spans_ms": sum(bar.critical_ms for bar in bars[_MOST_SPANS:]) or None,
            "note": None if found.bars else "Its spans have passed their retention.",
        }
        return answer(facts | _known(more, *more), spans=spans)

    def what_if(
        self,
        action: str,
        levers: Annotated[
            dict[str, str | float | bool | list[str]] | None,
            Field(description=f"Any of {_LEVERS}. A scale of 0.5 is twice as fast."),
        ] = None,
        metric: Literal["duration", "ttft"] | None = None,
        percentile: float | None = None,
        since: Since = None,
        release: Release = None,
    ) -> str:
        """Predicts an action's percentile after a change. With no lever, ranks the levers."""
        chosen = from_options(**(levers or {}))
        traffic = self._connection.traffic(action, since=since, release=release)
        study = Study(as_it_runs(traffic, action)[0], action)
        if chosen:
            found = study.predict(chosen, metric, percentile)
            facts = {"summary": found.summary, **found.line.as_row()} | _window(study.traffic)
            return answer(facts, caveats=found.notes, assumptions=found.assumptions)
        ranking = rank(study, metric, percentile)
        rows = [
            {"lever": each.levers[0].option, "summary": each.summary} for each in ranking.levers
        ]
        return answer({"summary": ranking.summary} | _window(study.traffic), levers=rows[:8])

    def sql(self, query: str) -> str:
        """Runs one DuckDB SELECT, and gives up to 50 rows.

        Views: requests (action, release, started_at, duration_ms, ttft_ms, status, trace_id,
        attributes), request_steps (step, critical_ms, wall_ms), spans, model_calls, tool_calls,
        scores, budget_status and regressions. `DESCRIBE requests` lists a view's columns.
        Real traffic has `requests.load_run IS NULL`; the rest are load tests.
        """
        asked = Query(query, max_rows=MOST_ROWS + 1, seconds=_QUERY_SECONDS, max_bytes=_QUERY_BYTES)
        with capped_for(Query(query).max_bytes):
            found = as_frame(self._connection.run(asked, Selection()))
        facts = {"columns": found.columns, "has_more_rows": len(found) > MOST_ROWS}
        return answer(facts, rows=found.head(MOST_ROWS).rows())


def _known(row: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: row[name] for name in names if row.get(name) is not None}


def _window(traffic: Traffic) -> dict[str, Any]:
    return {"window": traffic.scope.describe(), "notes": traffic.notes[:5]}


def _explaining(tool: Callable[..., str]) -> Callable[..., str]:
    @wraps(tool)
    def run(**arguments: object) -> str:
        try:
            with _turn:
                return tool(**arguments)
        except TailgateError as error:  # it may quote a name or a value
            raise ToolError(answer({"error": str(error)})) from None

    return run


def create_server(connection: Connection) -> MCPServer[Any]:
    server = MCPServer[Any](
        "tailgate", instructions=_INSTRUCTIONS, version=version("tailgate"), log_level="WARNING"
    )
    tools = _Tools(connection)
    for tool in (tools.verdicts, tools.regressions, tools.critical_path, tools.what_if, tools.sql):
        server.add_tool(_explaining(tool), annotations=_READ_ONLY, structured_output=False)
    return server
