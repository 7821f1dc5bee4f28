"""The budgets in force: the file's, and those from code that it does not replace."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby

from tailgate_analysis.selection.source import Source
from tailgate_analysis.text import show_value
from tailgate_budgets import Budget, declared_lines
from tailgate_budgets.model import budgeted_percentiles, main_percentile, own_lines

_Key = tuple[str, str | None, str, float | None]


@dataclass(frozen=True)
class BudgetsInForce:
    lines: list[Budget]  # grouped by action, its own before its steps'
    loosened: dict[Budget, str]

    def of(self, action: str) -> list[Budget]:
        return [line for line in self.lines if line.action == action]

    def own(self, action: str, metric: str | None = None) -> list[Budget]:
        return own_lines(self.of(action), metric)

    def ceilings(self, action: str, metric: str = "duration") -> dict[float, float]:
        """By percentile."""
        return {
            line.percentile: line.target for line in self.own(action, metric) if line.percentile
        }

    def percentiles(self, action: str, metric: str = "duration") -> list[float]:
        return budgeted_percentiles(self.of(action), metric)

    def main_percentile(self, action: str, metric: str = "duration") -> float:
        return main_percentile(self.of(action), metric)

    def line_at(self, action: str, metric: str, percentile: float) -> Budget | None:
        return next((b for b in self.own(action, metric) if b.percentile == percentile), None)


def budgets_in_force(source: Source, environment: str | None) -> BudgetsInForce:
    lines = {_key(line): line for line in source.budgets().lines()}
    loosened = {}
    named = None if environment in ("all", "none") else environment
    history = source.reader.declared_budgets(named).rows(named=True)
    for (action, step), rows in groupby(history, lambda row: (row["action"], row["step"])):
        *earlier, newest = rows
        first = main_percentile(line for line in lines.values() if line.action == action)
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


def _key(line: Budget) -> _Key:
    return line.action, line.step, line.metric, line.percentile


def quality_metrics(lines: Iterable[Budget]) -> list[str]:
    """Those that a sample must bring along for these lines to be judged."""
    return [line.metric for line in lines if line.is_floor or line.metric == "escalation_rate"]
