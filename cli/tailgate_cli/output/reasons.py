"""A budget's verdict in one sentence."""

from tailgate_analysis.text import counted, judged_noun, show_value
from tailgate_analysis.verdicts import Status
from tailgate_cli.output.verdicts import budget_name, remarks


def describe_status(status: Status) -> str:
    budget = status.budget
    target = show_value(budget.target, budget.unit)
    if status.observed is None:
        return f"{budget_name(status)} has no data. {remarks(status)}".strip()
    observed = "about " * status.estimate + show_value(status.observed, budget.unit)
    verbs, limit = {"breach": "breaks", "ok": "is within"}, "budget"
    if budget.is_floor:
        verbs, limit = {"breach": "is below", "ok": "is above"}, "floor"
    verb = verbs.get(status.verdict, "is unclear against")
    return (
        f"{budget_name(status)} {verb} its {limit} of {target}: {observed} over "
        f"{counted(status.requests, judged_noun(budget))}. {remarks(status)}"
    ).strip()
