"""Scores a run's answers once it has ended, so that scoring cannot slow it."""

import asyncio
import inspect
import logging
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from tailgate_analysis.text import counted
from tailgate_budgets import TailgateError
from tailgate_load.inputs.functions import find_function, name_of
from tailgate_load.interrupts import Interrupts
from tailgate_load.log import Log
from tailgate_load.plan import Function

logger = logging.getLogger("tailgate")


def find_scorer(reference: str | Function) -> Function:
    scorer = find_function(reference)
    try:
        inspect.signature(scorer).bind("body", "answer")
    except (TypeError, ValueError):
        raise TailgateError(f"{name_of(scorer)} must take two arguments: body and answer") from None
    return scorer


def score_answers(log: Log, bodies: Sequence[Any], scorer: Function, stop: Interrupts) -> None:
    problems: Counter[str] = Counter()
    earlier = stop.count
    with asyncio.Runner() as runner:
        for row, answer in log.answers.items():
            if stop.count > earlier:
                problems["scoring was interrupted"] += 1
                continue
            try:
                result = scorer(bodies[row % len(bodies)], answer)
                if inspect.iscoroutine(result):
                    result = runner.run(result)
                log.scores[row] = _numbers(result, name_of(scorer))
            except Exception as error:
                problems[f"{type(error).__name__}: {str(error)[:200]}"] += 1
    log.answers.clear()
    for problem, count in problems.most_common(3):
        logger.warning(f"No score for {counted(count, 'answer')}: {problem}")


def _numbers(result: Any, usual_name: str) -> dict[str, float]:
    named = result if isinstance(result, Mapping) else {usual_name: result}
    scores = {str(name): float(value) for name, value in named.items() if value is not None}
    if not all(map(math.isfinite, scores.values())):
        raise ValueError("a score must be a finite number")
    return scores
