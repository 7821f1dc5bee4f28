"""Links a request to the team's own trace viewer."""

from tailgate_analysis.text import epoch_us
from tailgate_analysis.traces.lists import Request
from tailgate_budgets import Budgets


def viewer_link(budgets: Budgets, request: Request) -> str | None:
    """Only ids and numbers are filled in, so a span cannot steer the link."""
    if not (url := budgets.trace_url):
        return None
    began_ms = epoch_us(request["started_at"]) // 1000
    values = {name: request[name] for name in ("trace_id", "span_id")}
    values |= {"start_ms": began_ms, "end_ms": began_ms + int(request["duration_ms"]) + 1}
    for name, value in values.items():
        url = url.replace(f"{{{name}}}", str(value))
    return url
