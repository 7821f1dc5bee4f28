"""A budget's verdict in one sentence."""

from tailgate_analysis.verdicts import Status
from tailgate_analysis.wording import counted, show_value
from tailgate_cli.output.verdicts import budget_name, remarks


def describe_status(status: Status) -> str:
    budget = status.budget
    ceiling = show_value(budget.target, budget.unit)
    if status.observed is None:
        return f"{budget_name(status)} has no data. {remarks(status)}".strip()
    observed = "about " * status.estimate + show_value(status.observed, budget.unit)
    verb = {"breach": "breaks", "ok": "is within"}.get(status.verdict, "is unclear against")
    return (
        f"{budget_name(status)} {verb} its budget of {ceiling}: {observed} over "
        f"{counted(status.requests, 'request')}. {remarks(status)}"
    ).strip()
