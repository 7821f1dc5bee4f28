"""The budgets in force: the file's, and those from code that it does not replace."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from tailgate_analysis.selection.source import Source
from tailgate_analysis.text import show_value
from tailgate_budgets import ActionBudget, Budget, declared_lines
from tailgate_budgets.model import (
    NET_DURATION,
    TOKEN_METRICS,
    budgeted_percentiles,
    main_percentile,
    own_lines,
)
from tailgate_sql.read import Measure

_Key = tuple[str, str | None, str, float | None, str | None]


@dataclass(frozen=True)
class BudgetsInForce:
    lines: list[Budget]  # by action, then by segment; its own before its steps'
    loosened: dict[Budget, str]

    def of(self, action: str, segment: str | None = None) -> list[Budget]:
        return self._by_selection.get((action, segment), [])

    def with_segments(self, action: str) -> list[Budget]:
        return [line for line in self.lines if line.action == action]

    @cached_property
    def _by_selection(self) -> dict[tuple[str, str | None], list[Budget]]:
        found: dict[tuple[str, str | None], list[Budget]] = {}
        for line in self.lines:
            found.setdefault((line.action, line.segment), []).append(line)
        return found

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


def budgets_in_force(
    source: Source, environment: str | None, actions: Mapping[str, ActionBudget] | None = None
) -> BudgetsInForce:
    """`actions` are the file's, once its patterns have been matched."""
    stated = source.budgets().actions if actions is None else actions
    lines = {_key(line): line for each in stated.values() for line in each.all_lines()}
    loosened = {}
    named = None if environment in ("all", "none") else environment
    history = source.reader.declared_budgets(named).rows(named=True)
    for (action, step), rows in groupby(history, lambda row: (row["action"], row["step"])):
        *earlier, newest = rows
        first = main_percentile(
            b for b in lines.values() if (b.action, b.segment) == (action, None)
        )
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
    places = {action: place for place, action in enumerate(dict.fromkeys(k[0] for k in lines))}
    ordered = sorted(
        lines.values(),
        key=lambda line: (places[line.action], line.segment or "", line.step is not None),
    )
    return BudgetsInForce(ordered, loosened)


def _key(line: Budget) -> _Key:
    return line.action, line.step, line.public_metric, line.percentile, line.segment


def measures_for(lines: Iterable[Budget], *, has_steps: bool = False) -> tuple[Measure, ...]:
    """What a sample must bring along for these lines to be judged."""
    in_sample = ("duration", NET_DURATION, "error_rate", *TOKEN_METRICS)
    in_steps = ("duration", "calls") if has_steps else ()
    wanted = (line for line in lines if line.metric not in (in_steps if line.step else in_sample))
    return tuple(dict.fromkeys((line.step, line.metric) for line in wanted))
