"""What variants are held to: the action's own budgets, and whatever stands in for them."""

import math
from collections.abc import Sequence
from dataclasses import replace

from tailgate_analysis.frontier.model import Question, Terms
from tailgate_analysis.text import listed
from tailgate_budgets import Budget, TailgateError
from tailgate_budgets.model import SCORE_METRIC, main_percentile, own_lines

# Without a line of its own, a variant that fails a third of its requests could win on speed.
ASSUMED_MAX_ERRORS = 0.05

_SET_ONE = "set one with tailgate.score, in a service that sends its spans to this store"


def terms_for(
    action: str, lines: Sequence[Budget], scores: Sequence[str], question: Question
) -> Terms:
    own, timed = own_lines(lines), own_lines(lines, question.metric)
    percentile = question.percentile or main_percentile(lines, question.metric)
    plotted = next((line for line in timed if line.percentile == percentile), None)
    budget_ms = question.budget_ms or (plotted.target if plotted else None)
    limit_ms = math.inf if budget_ms is None else budget_ms * (1 - question.headroom)

    score = _score(own, scores, question)
    stated_floor = next((line for line in own if line.score and line.score == score), None)
    floor = stated_floor
    if question.floor is not None:
        floor = Budget(action, None, f"{SCORE_METRIC}{score}", None, question.floor, "score", "")

    stated_errors = next((line for line in own if line.metric == "error_rate"), None)
    errors = stated_errors or assumed_errors(action)
    return Terms(
        Budget(action, None, question.metric, percentile, limit_ms, "ms", ""),
        budget_ms,
        question.headroom,
        score,
        floor,
        replace(errors, target=question.max_errors or errors.target),
        not (stated_errors or question.max_errors),
        tuple(line for line in own if line not in (plotted, stated_floor, stated_errors)),
    )


def assumed_errors(action: str) -> Budget:
    return Budget(action, None, "error_rate", None, ASSUMED_MAX_ERRORS, "rate", "")


def _score(own: Sequence[Budget], scores: Sequence[str], question: Question) -> str | None:
    floored = [line.score for line in own if line.score]
    if question.score and question.score not in (*scores, *floored):
        known = f"they have {listed(scores)}" if scores else _SET_ONE
        raise TailgateError(f"no request has the score {question.score!r}; {known}")
    score = question.score or next(iter([*floored, *scores]), None)
    if question.floor is not None and score is None:
        raise TailgateError(f"no request has a score to hold to a floor; {_SET_ONE}")
    return score
