"""Whether each budget holds."""

from tailgate_analysis.verdicts.dry_run import DryRun, DryRunLine, Period
from tailgate_analysis.verdicts.judging import (
    WORST_FIRST,
    Status,
    Verdict,
    judge,
    mostly_failed,
    round_request_count,
)
from tailgate_analysis.verdicts.notes import summary_of_values
from tailgate_analysis.verdicts.proposal import HEADROOM, proposal_text, propose
from tailgate_analysis.verdicts.ranking import (
    ActionStatus,
    action_status,
    conclusion,
    headline,
    headroom,
    ranked_actions,
)
from tailgate_analysis.verdicts.statuses import (
    budget_status_view,
    budgets_view,
    statuses_of,
    worth_showing,
)
from tailgate_analysis.verdicts.steadiness import unsteady
from tailgate_analysis.verdicts.windows import LongerWindow, longer_window
