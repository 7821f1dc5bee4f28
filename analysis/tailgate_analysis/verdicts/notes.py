"""Sentences that explain a verdict, or qualify all of them."""

from typing import TYPE_CHECKING

from tailgate_analysis.selection.quality import score_names
from tailgate_analysis.selection.sample import Sample
from tailgate_analysis.selection.scope import all_of, take_census
from tailgate_analysis.selection.source import Source
from tailgate_analysis.text.moments import show_moment
from tailgate_analysis.text.wording import counted, listed, nearest_name, show_value
from tailgate_analysis.verdicts.judging import Status, judge
from tailgate_budgets import Budget
from tailgate_sql.schema import rules

if TYPE_CHECKING:
    from tailgate_analysis.selection.traffic import Traffic


def why_no_data(traffic: "Traffic", line: Budget, sample: Sample) -> str | None:
    if not len(sample):
        is_first_line = line == traffic.budgets.of(line.action)[0]
        return _why_no_requests(traffic, line.action) if is_first_line else None
    if line.score:
        known = score_names(traffic.source, traffic.condition(line.action))
        if nearest := nearest_name(line.score, known):
            return f"No request has this score; the nearest is {nearest!r}."
        return "None of its requests has a score; `tailgate.score` gives one."
    if line.step is None:
        return "None of its requests streamed a model's answer."
    nearest = nearest_name(line.step, traffic.detail(line.action).steps)
    return f"No request ran this step; the nearest is {nearest!r}."


def _why_no_requests(traffic: "Traffic", action: str) -> str:
    source = traffic.source
    elsewhere = take_census(source, all_of(traffic.scope.filters, traffic.action_filter(action)))
    if len(elsewhere):
        return (
            f"No requests in this window; its newest began {show_moment(max(elsewhere['last']))}."
        )
    stored = take_census(source, "load_run IS NULL")
    if len(same := stored.filter(action=action)):
        return (
            "Its requests do not match the filters; they come from service "
            f"{listed(same['service'].unique().sort())}, "
            f"environment {listed(same['environment'].unique().sort())}."
        )
    nearest = nearest_name(action, stored["action"])
    return "It matches no traffic" + (f"; the nearest action is {nearest!r}." if nearest else ".")


def latest_differs(status: Status, sample: Sample) -> str | None:
    is_latest = sample.release == len(sample.releases) - 1
    if not sample.releases or is_latest.all():
        return None
    latest = judge(status.budget, sample[is_latest])
    if latest.verdict in (status.verdict, "no_data"):
        return None
    observed = show_value(latest.observed, status.budget.unit)
    return (
        f"The latest release, {sample.releases[-1]}, alone is {latest.verdict}: "
        f"{observed} over {counted(latest.requests, 'request')}."
    )


def store_notes(source: Source) -> list[str]:
    settings = dict(source.frame("SELECT key, value FROM _meta").rows())
    after, through = rules.stale_batches(settings.get(rules.STALE))
    budgets = source.budgets()
    notes = list(budgets.warnings)
    if budgets.path and budgets.rules != rules.decode(settings.get(rules.RULES)):
        notes.append(
            f"The steps shown follow other rules than those in {budgets.path}; "
            "run `tailgate rebuild` to apply these."
        )
    elif after < through:
        notes.append(
            f"Steps are {after / through:.0%} rebuilt for new rules; a running server carries on, "
            "or `tailgate rebuild` finishes it."
        )
    if dropped := source.frame("FROM _sender_drops").item():
        notes.append(f"Applications dropped {counted(dropped, 'span')} before sending them.")
    return notes
