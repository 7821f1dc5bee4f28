"""The period's allowance of bad requests, and what slowness costs."""

from tailgate_analysis.error_budgets import ErrorBudget, error_budgets, loss_of, score_by_latency
from tailgate_analysis.text import show_cost, show_interval, show_range, show_value
from tailgate_dashboard import charts, ui
from tailgate_dashboard.markup import Content, notice, tag, with_code
from tailgate_dashboard.shell import ActionVisit, Panel

_MOST_INCIDENTS = 8
_MOST_SCORES = 3
_LEAST_SHARE_OF_COST = 0.01
_ASSOCIATION = (
    "This is an association. Slow requests may differ in other ways, such as harder questions, "
    "so it does not show what speeding them up would gain."
)


def show_error_budget(visit: ActionVisit) -> None:
    visit.show(_burn_down)
    visit.show(_incidents, _money)
    visit.show(_scores)


def _budgets(visit: ActionVisit) -> list[ErrorBudget]:
    found = visit.cached("error budgets", lambda: error_budgets(visit.traffic, visit.action))
    return [each for each in found if each.allowed]


def _burn_down(visit: ActionVisit) -> Panel:
    if not (budgets := _budgets(visit)):
        how = 'To count one, give the action a period in the budgets file: `objective = "30d"`.'
        return Panel("Error budget", body=notice(how))
    how = "A p95 ceiling allows 5% of the period's requests to be over it."
    body = ui.table(map(_spending, budgets)) if len(budgets) > 1 else None
    chart = charts.burn_down_chart(budgets)
    return Panel("Error budget", how, budgets[0].summary, "FROM error_budgets", body, chart)


def _spending(budget: ErrorBudget) -> ui.Cells:
    spent = budget.spent or 0
    return {
        "Budget": ui.Cell("plain.label", tag("b", budget.line.label)),
        "Spent": tag("span.ink.breach" if spent >= 1 else "span", f"{spent:.0%}"),
        "Bad requests": f"{budget.bad.sum():,.0f}",
        "Allowed": f"{budget.allowed:,.0f}",
        "Outlook": ui.Cell("plain", budget.outlook),
    }


def _incidents(visit: ActionVisit) -> Panel:
    if not (budgets := _budgets(visit)):
        return Panel()
    found = [(each.line, incident) for each in budgets for incident in each.incidents]
    rows: list[ui.Cells] = [
        {
            "When": ui.Cell("plain", show_range(incident.since, incident.until)),
            "Budget": ui.Cell("plain.label", line.label),
            "Bad requests": f"{incident.bad:,.0f}",
            "Of the allowance": f"{incident.spent:.0%}",
        }
        for line, incident in sorted(found, key=lambda pair: -pair[1].spent)[:_MOST_INCIDENTS]
    ]
    how = "Times that spent it twice as fast as allowed."
    return Panel("Incidents", how, body=ui.table(rows) if rows else "None in this period.")


def _money(visit: ActionVisit) -> Panel:
    title = "What slowness costs"
    if not (loss := loss_of(visit.traffic, visit.action)):
        how = (
            "To put a price on it, give the action your own figures: "
            '`latency_cost = { value = 0.40, loss = "1%", per = "100ms" }`.'
        )
        return Panel(title, body=notice(how))
    rows: list[ui.Cells] = [
        {"Step": ui.Cell("name", visit.palette.label(step)), "Cost": show_cost(cost, loss.currency)}
        for step, cost in loss.steps.items()
        if cost >= _LEAST_SHARE_OF_COST * loss.total
    ]
    return Panel(title, answer=with_code(loss.summary), body=ui.table(rows) if rows else None)


def _scores(visit: ActionVisit) -> Panel:
    traffic, tables = visit.traffic, list[Content]()
    for score in traffic.reader.score_names(traffic.filter(visit.action))[:_MOST_SCORES]:
        rows: list[ui.Cells] = [
            {
                "Duration": ui.Cell("plain", f"{show_value(least)} to {show_value(most)}"),
                f"Mean {ui.cut(score, 60)}": tag("b", _score(mean.value)),
                "95% interval": show_interval(mean.low, mean.high, _score),
                "Requests": f"{mean.count:,}",
            }
            for least, most, mean in score_by_latency(traffic, visit.action, score)
        ]
        tables += [ui.table(rows)] if rows else []
    return (
        Panel("Scores against latency", body=[ui.footnote(_ASSOCIATION), tables])
        if tables
        else Panel()
    )


def _score(value: float) -> str:
    return show_value(value, "score")
