"""What is firing and who should hear of it. Nothing here writes or sends."""

from tailgate_analysis.alerting.episodes import advance
from tailgate_analysis.alerting.evaluation import FAULTS, Evaluation, describe_fault, evaluate
from tailgate_analysis.alerting.model import Alert, AlertState, Message
from tailgate_analysis.alerting.notifications import notifications_for
from tailgate_analysis.alerting.totals import EDGES_MS, Totals
