"""How much of a period's allowance of bad requests is spent, and what slowness costs."""

from tailgate_analysis.error_budgets.allowances import allowance
from tailgate_analysis.error_budgets.money import (
    USERS_FIGURES,
    Loss,
    cost_of,
    loss_of,
    score_by_latency,
)
from tailgate_analysis.error_budgets.spending import (
    ErrorBudget,
    Incident,
    error_budgets,
    error_budgets_view,
)
