"""From a selection and a question to the frontier."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tailgate.attributes import MATRIX_KEYS
from tailgate_analysis.frontier.choice import choose
from tailgate_analysis.frontier.judging import judge_variant
from tailgate_analysis.frontier.members import LOAD_RUN, MOST_KEYS, Members, Recorded, sort_requests
from tailgate_analysis.frontier.model import Frontier, Question, Terms
from tailgate_analysis.frontier.terms import terms_for
from tailgate_analysis.selection import Selection, Source, Traffic, load_runs, measures_for
from tailgate_analysis.text import counted, listed, show_value
from tailgate_budgets import TailgateError
from tailgate_budgets.model import SCORE_METRIC
from tailgate_budgets.prices import Prices
from tailgate_sql.read import attribute, known

_MOST_RUNS = 20


def pareto(source: Source, selection: Selection, question: Question, prices: Prices) -> Frontier:
    """`selection.load_run` may name several runs, or a sweep, with commas between them."""
    if LOAD_RUN not in question.by and "," in (selection.load_run or ""):
        question = replace(question, by=(LOAD_RUN, *question.by))
    if LOAD_RUN in question.by:
        return frontier_of(recorded_runs(source, selection), question, prices)
    traffic = Traffic(source, selection)
    return frontier_of([Recorded(traffic, traffic.only_action())], question, prices)


def recorded_runs(source: Source, selection: Selection) -> list[Recorded]:
    """Those that are named, or else the action's newest."""
    runs = load_runs(source)
    if selection.load_run:
        names = [
            name
            for typed in map(str.strip, selection.load_run.split(","))
            for name in [run.name for run in runs if run.sweep == typed and not run.distortion]
            or [typed]
        ]
    else:
        action = selection.action or (runs[0].action if runs else None)
        names = [run.name for run in runs if run.action == action and not run.distortion]
        names = names[:_MOST_RUNS] or ["latest"]
    each = [Traffic(source, replace(selection, load_run=name)) for name in dict.fromkeys(names)]
    parts = [Recorded(traffic, traffic.only_action()) for traffic in each]
    if len(actions := sorted({part.action for part in parts})) > 1:
        raise TailgateError(
            f"these runs drove different actions, {listed(actions)}; name runs of one"
        )
    return parts


def matrix_runs(source: Source) -> list[str]:
    """Newest first."""
    return [run.name for run in load_runs(source, known(attribute(MATRIX_KEYS)))]


def frontier_of(parts: Sequence[Recorded], question: Question, prices: Prices) -> Frontier:
    first = parts[0]
    for part in parts:
        part.traffic.scope.of(part.action).require_stored("compare")
    if not all(len(part.columns.sample) for part in parts):
        raise TailgateError(f"the budgets file's options leave no request of {first.action!r} here")
    keys = tuple(dict.fromkeys(question.by)) or first.usual_keys()
    if len(keys) > MOST_KEYS:
        raise TailgateError(f"variants differ by at most {MOST_KEYS} keys; name fewer")
    scores = tuple(dict.fromkeys(score for part in parts for score in part.scores))
    terms = terms_for(first.action, first.traffic.budgets.of(first.action), scores, question)
    measures = [*measures_for(terms.others)]
    measures += [(None, SCORE_METRIC + terms.score)] if terms.score else []
    members, left_out = sort_requests(parts, keys, measures)
    variants = [judge_variant(each, terms, prices) for each in members]
    choice = choose(variants, terms, question.prefer, prices.currency)
    is_matrix = len(parts) == 1 and set(keys) <= set(first.matrix_keys)
    requests = counted(sum(part.traffic.scope.requests for part in parts), "request")
    return Frontier(
        action=first.action,
        by=keys,
        terms=terms,
        **vars(choice),
        scores=scores,
        currency=prices.currency,
        is_matrix=is_matrix,
        simulated=any(part.traffic.scope.simulated for part in parts),
        window=f"{len(parts)} load runs · {requests}"
        if parts[1:]
        else first.traffic.scope.describe(),
        notes=(*_notes(members, keys, terms, prices, is_matrix), *left_out),
    )


def _notes(
    members: Sequence[Members], keys: Sequence[str], terms: Terms, prices: Prices, is_matrix: bool
) -> Iterator[str]:
    if len(members) == 1:
        yield f"Every request has the same {listed(keys)}, so there is nothing to compare."
    elif is_matrix:
        yield (
            "This is a matrix: its variants took turns on the same questions, and its figures "
            "hold for those questions, at its rate."
        )
    else:
        yield (
            "These groups were recorded, so their questions, load and times may differ too. "
            "A matrix (`tailgate pareto TARGET --vary`) holds those equal."
        )
    if "model" in keys and any((each.usage["model_calls"] > 1).any() for each in members):
        yield "A request that made several calls is grouped under its last call's model."
    if terms.budget_ms is None:
        yield f"There is no {terms.latency.label} budget, so no variant is too slow."
    if terms.score is None:
        yield "No request has a score, so quality is not compared; set one with `tailgate.score`."
    elif terms.floor is None:
        yield f"There is no floor on {terms.score}, so no variant scores too low."
    if terms.errors_assumed:
        most = show_value(terms.errors.target, "rate")
        yield f"There is no `max_errors`, so a variant passes if at most {most} were seen to fail."
    if not prices:
        yield "There are no prices, so cost is not compared; give yours in `prices.toml`."
    elif prices.note:
        yield f"Prices: {prices.note}"
