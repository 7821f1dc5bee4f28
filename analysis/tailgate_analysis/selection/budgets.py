"""The budgets in force: the file's, and those from code that it does not replace."""

from dataclasses import dataclass
from itertools import groupby

import polars as pl

from tailgate_analysis.selection.source import Source
from tailgate_analysis.text.wording import show_value
from tailgate_budgets import Budget, declared_lines
from tailgate_sql.text import literal

_Key = tuple[str, str | None, str, float | None]


@dataclass(frozen=True)
class BudgetsInForce:
    lines: list[Budget]  # grouped by action, its own before its steps'
    loosened: dict[Budget, str]

    def of(self, action: str) -> list[Budget]:
        return [line for line in self.lines if line.action == action]

    def percentiles(self, action: str, metric: str = "duration") -> list[float]:
        """Those that the action's own budgets name, or else p95."""
        return _percentiles(self.of(action), action, metric)


def budgets_in_force(source: Source, environment: str | None) -> BudgetsInForce:
    lines = {_key(line): line for line in source.budgets().lines()}
    loosened = {}
    history = _declarations(source, environment).rows(named=True)
    for (action, step), rows in groupby(history, lambda row: (row["action"], row["step"])):
        *earlier, newest = rows
        first = _percentiles(list(lines.values()), action, "duration")[0]
        before = {
            _key(line): (line, row["release"])
            for row in earlier[-1:]
            for line in declared_lines(action, step, row["budget"], first)
        }
        for line in declared_lines(action, step, newest["budget"], first):
            old, release = before.get(_key(line), (line, None))
            if lines.setdefault(_key(line), line) is line and line.target > old.target:
                where = f"in release {release}" if release != newest["release"] else "earlier"
                loosened[line] = f"Loosened in code: it was {show_value(old.target)} {where}."
    actions = {action: place for place, action in enumerate(dict.fromkeys(k[0] for k in lines))}
    ordered = sorted(lines.values(), key=lambda line: (actions[line.action], line.step is not None))
    return BudgetsInForce(ordered, loosened)


def _declarations(source: Source, environment: str | None) -> pl.DataFrame:
    """What each release declared for each action and step, oldest release first."""
    in_environment = "true"
    if environment not in (None, "all", "none"):
        in_environment = f"environment = {literal(environment)}"
    return source.frame(f"""
        WITH declared AS (
            SELECT *,
                min(first_ns) OVER (PARTITION BY action, release) AS release_ns,
                max(first_ns) OVER (PARTITION BY action, step, release) AS last_change_ns
            FROM _declared_budgets WHERE {in_environment}
        )
        SELECT action, step, budget, release FROM declared
        -- A step may be opened in two places at once, of which only one states its budget.
        ORDER BY action, step NULLS FIRST, release_ns, last_ns >= last_change_ns, budget != '',
            last_ns, budget
    """)


def _key(line: Budget) -> _Key:
    return line.action, line.step, line.metric, line.percentile


def _percentiles(lines: list[Budget], action: str, metric: str) -> list[float]:
    own = (
        line for line in lines if (line.action, line.step, line.metric) == (action, None, metric)
    )
    return [line.percentile for line in own if line.percentile and line.percentile < 100] or [95.0]
