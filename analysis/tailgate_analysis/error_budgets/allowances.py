"""Which requests a budget calls bad, and how many of them it allows."""

from tailgate_budgets import Budget
from tailgate_sql.read import Condition, Reader, all_of, any_of, compare, equal, known


def allowance(budget: Budget) -> float:
    """The share of requests that may be bad. A floor is on a mean, and calls no request bad."""
    if budget.is_floor:
        return 0
    return budget.target if budget.percentile is None else (100 - budget.percentile) / 100


def counted_and_bad(reader: Reader, line: Budget) -> tuple[Condition | None, Condition]:
    """The requests that count, and the bad ones among them."""
    if line.metric == "error_rate":
        return None, equal(status="error")
    if line.metric == "escalation_rate":
        return None, equal(escalated=True)
    value = reader.column_of(line)
    bad = compare(value, ">", line.target)
    # A request that failed quickly is no evidence of speed.
    return all_of(known(value), any_of(equal(succeeded=True), bad)), bad
