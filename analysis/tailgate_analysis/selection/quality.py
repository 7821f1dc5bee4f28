"""What requests say of their answers: scores, and whether a cascade escalated."""

from collections.abc import Iterable

from tailgate_analysis.selection.source import Source
from tailgate_budgets import Budget
from tailgate_budgets.model import SCORE_METRIC
from tailgate_sql.text import literal

_MOST_NAMES = 100


def quality_metrics(lines: Iterable[Budget]) -> list[str]:
    """Those that a sample must bring along for these lines to be judged."""
    return [line.metric for line in lines if line.is_floor or line.metric == "escalation_rate"]


def quality_sql(metric: str) -> str:
    """A request's value of `score:NAME` or `escalation_rate`; NULL if it has no such score."""
    if metric == "escalation_rate":
        return "escalated::DOUBLE"
    pointer = metric.removeprefix(SCORE_METRIC).replace("~", "~0").replace("/", "~1")
    return f"(scores ->> {literal('/' + pointer)})::DOUBLE"


def score_names(source: Source, condition: str) -> list[str]:
    """The scores of the requests that meet `condition`, commonest first."""
    return source.frame(f"""
        SELECT name FROM (
            SELECT unnest(json_keys(scores)) AS name FROM _request_rows WHERE {condition}
        ) GROUP BY name ORDER BY count(*) DESC, name LIMIT {_MOST_NAMES}
    """)["name"].to_list()
