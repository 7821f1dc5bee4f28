"""How many bad requests a budget allows."""

from tailgate_budgets import Budget


def allowance(budget: Budget) -> float:
    """The share of requests that may be bad. A floor is on a mean, and calls no request bad."""
    if budget.is_floor:
        return 0
    return budget.target if budget.percentile is None else (100 - budget.percentile) / 100
