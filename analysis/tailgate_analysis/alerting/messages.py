"""A verdict, a burn rate or a finding, put as an alert."""

from typing import Any

from tailgate.durations import format_ms
from tailgate_analysis.alerting.burn import Burn
from tailgate_analysis.alerting.evaluation import Evaluation
from tailgate_analysis.alerting.model import Alert, digest
from tailgate_analysis.change import Finding
from tailgate_analysis.error_budgets import allowance
from tailgate_analysis.text import counted, judged_noun, show_value
from tailgate_analysis.verdicts import Status
from tailgate_budgets import Budget

_STATUS_VALUES = ("percentile", "observed", "low", "high", "target", "unit", "requests")
_RATE_VERBS = {"error_rate": "failed", "escalation_rate": "escalated"}
_FINDING_VALUES = ("percentile", "release", "baseline_ms", "candidate_ms", "change_ms")


def of_status(evaluation: Evaluation, status: Status) -> Alert:
    budget, row = status.budget, status.as_row()
    good, bad = "within budget", "over budget"
    if budget.is_floor:
        good, bad = "above its floor", "below its floor"
    stands = f"is {bad if status.verdict == 'breach' else good}"
    if status.verdict == "unclear":
        stands = f"is not yet surely back {good}"
    observed, target = (show_value(v, budget.unit) for v in (status.observed, budget.target))
    summary = (
        f"{_subject(budget)} {stands}: {observed} against {target}, "
        f"in {counted(status.requests, judged_noun(budget))}."
    )
    values = {name: row[name] for name in _STATUS_VALUES}
    return _of_budget(evaluation, budget, summary, values, kind="breach", key=_key(budget))


def of_burn(evaluation: Evaluation, burn: Burn) -> Alert:
    budget, rule = burn.budget, burn.rule
    stands = "is burning" if burn.is_firing else "has not surely stopped burning"
    if burn.is_calm:
        stands = "has stopped burning"
    bad = _RATE_VERBS.get(budget.metric) or f"were over {show_value(budget.target, budget.unit)}"
    long, short = (show_value(window.share, "rate") for window in (burn.long, burn.short))
    summary = (
        f"{_subject(budget)} budget {stands}: {long} of {counted(burn.long.requests, 'request')} "
        f"{bad} in the last {format_ms(rule.long_ms)}, and {short} in the last "
        f"{format_ms(rule.short_ms)}; {show_value(allowance(budget), 'rate')} is allowed."
    )
    values = rule.model_dump(exclude={"min_requests"}) | {
        "long_rate": burn.long.rate,
        "short_rate": burn.short.rate,
        "target": budget.target,
        "requests": burn.long.requests,
    }
    key = _key(budget, rule.long_ms, rule.short_ms, rule.factor)
    return _of_budget(evaluation, budget, summary, values, kind="burn_rate", key=key)


def of_finding(evaluation: Evaluation, finding: Finding) -> Alert:
    root = finding.root_cause
    judged = Budget(finding.action, None, finding.metric, finding.percentile, 0, "ms", "")
    return Alert(
        key=finding.id,
        kind="regression",
        action=finding.action,
        budget=judged.label,
        metric=finding.metric,
        step=root.step if root else None,
        over_budget=finding.breaks_budget,
        summary=finding.summary,
        simulated=evaluation.is_simulated(finding.action),
        values={name: getattr(finding, name) for name in _FINDING_VALUES}
        | {"finding": finding.id, "cause": root and root.cause}
        | {"service": root and root.service, "segment": root and root.segment},
        started_at=finding.started_at,
        fired_at=evaluation.time,
    )


def subject_of(alert: Alert) -> str:
    return _named(alert.action, alert.step if alert.step_budget else None, alert.budget)


def _of_budget(
    evaluation: Evaluation, budget: Budget, summary: str, values: dict[str, Any], **identity: Any
) -> Alert:
    step = budget.step or evaluation.slow_steps.get(budget)
    if step and not budget.step:
        summary += f" Slow requests lose most time in {step}."
    return Alert(
        **identity,
        action=budget.action,
        budget=budget.label,
        metric=budget.public_metric,
        segment=budget.segment,
        step=step,
        step_budget=budget.step is not None,
        summary=summary,
        simulated=evaluation.is_simulated(budget.action),
        values=values,
        started_at=evaluation.time,
        fired_at=evaluation.time,
    )


def _subject(budget: Budget) -> str:
    return _named(budget.action, budget.step, budget.label)


def _named(action: str, step: str | None, label: str) -> str:
    return f"{action}'s {label}" if step is None else f"{action}'s step {step} at {label}"


def _key(budget: Budget, *more: float) -> str:
    line = budget.action, budget.step, budget.public_metric, budget.percentile
    return digest(*line, *more, *filter(None, [budget.segment]))
