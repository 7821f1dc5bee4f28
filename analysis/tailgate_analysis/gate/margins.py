"""What a comparison must rule out before it may pass."""

from collections.abc import Sequence

from tailgate_analysis.change import Comparison, show_share, subject
from tailgate_analysis.gate.sides import Sides
from tailgate_analysis.text import listed
from tailgate_analysis.verdicts import mostly_failed

# Times `min_regression`. At 1, a change near that size could neither pass nor fail.
_MARGIN = 2
_MOST_NAMED = 3


def why_open(
    comparison: Comparison, sides: Sides, has_budget: bool, allow_unclear: bool
) -> str | None:
    """Why it holds up the gate, if it does. A budget answers for its action's tail and absence."""
    action, centre = comparison.action, comparison.centre
    if comparison.verdict == "regression":
        return None
    if centre and centre.doubt:
        return centre.doubt
    is_absent = not (comparison.candidate_requests or comparison.paired_by)
    if is_absent or action not in sides.judged.action_names:
        is_excused = has_budget or sides.judged.options(action).optional
        return None if is_excused else "The candidate has no such request in its window."
    if mostly_failed(sides.candidate.measured(action)):
        return "Most of the candidate's requests did not succeed, so their speed proves nothing."
    if comparison.change_ms is None or centre is None or centre.change is None:
        return None if has_budget or allow_unclear else "There is nothing to compare it with."
    least = sides.candidate.declarations.min_regression
    margin, own = _MARGIN * least, comparison.change_ms / (comparison.baseline_ms or 1)
    if allow_unclear and centre.change < least and (has_budget or own < least):
        return None
    if centre.high is None or centre.high > margin:
        reach = "any amount" if centre.high is None else f"up to {show_share(centre.high)}"
        return (
            f"The typical request may be slower by {reach}, and a pass must rule out "
            f"{show_share(margin)}; make more requests."
        )
    if has_budget or comparison.verdict != "unclear":
        return None
    if None in (comparison.low_ms, comparison.high_ms):
        return "There are too few requests to bound this percentile."
    return f"It looks {show_share(own)} slower; make more requests." if own >= margin else None


def ruled_out(comparisons: Sequence[Comparison]) -> str | None:
    """The widest upper bounds: of the centres, and of the percentiles."""
    known = [each for each in comparisons if each.change_ms is not None and each.baseline_ms]
    if not known:
        return None
    centres = [each.centre.high if each.centre else None for each in known]
    tails = [
        None if each.high_ms is None else each.high_ms / (each.baseline_ms or 1)
        for each in known
        if not each.paired_by
    ]
    ranks = dict.fromkeys(f"p{each.percentile:g}" for each in known if not each.paired_by)
    bounds = [
        f"{show_share(max(0, *found))} {where}"
        for highs, where in ((centres, "in the typical request"), (tails, f"at {listed(ranks)}"))
        if (found := [high for high in highs if high is not None])
    ]
    said = [f"A slowdown beyond {', or '.join(bounds)}{',' * (len(bounds) > 1)} is ruled out."]
    unbounded = [subject(each) for each in known if each.high_ms is None]
    rest = f"Nothing is ruled out for {listed(unbounded, _MOST_NAMED)}."
    return " ".join(said * bool(bounds) + [rest] * bool(unbounded)) or None
