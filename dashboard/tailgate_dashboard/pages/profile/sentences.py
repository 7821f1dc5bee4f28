"""What a profile says, in a sentence or two."""

from tailgate_analysis.profiles import Choice, Difference, Profile
from tailgate_analysis.text import counted, show_change, show_value
from tailgate_dashboard import ui
from tailgate_dashboard.markup import Content, tag

_SMALLEST_LEAD = 0.1


def time_in_words(choice: Choice, profile: Profile, is_named: bool) -> list[Content]:
    root, slow = profile.root, choice.slow
    requests = counted(choice.matching, "request") if choice.matching > 1 else "one request"
    if slow:
        limit = f"{slow.budget.label} budget" if slow.budget else "p95"
        requests += f" over the {limit} of {show_value(slow.limit_ms)}"
    elif choice.p95_ms is not None:
        requests += f" at or above the p95 of {show_value(choice.p95_ms)}"
    words: list[Content] = [
        "This request" if is_named else f"The {requests}",
        " took about " if profile.requests < choice.matching else " took ",
        tag("b", show_value(root.total_ms)),
        " on average." if choice.matching > 1 else ".",
    ]
    for frame in root.heaviest()[:1]:
        share = frame.own_ms / root.total_ms
        lead = " The" if share >= _SMALLEST_LEAD else " The time is spread thinly; the"
        size = f": {show_value(frame.own_ms)}, or {show_value(round(share, 3), 'rate')}."
        words += [lead, " largest part is ", ui.frame_in_words(frame), size]
    return words


def change_in_words(
    both: Difference, baseline: str, candidate: str, is_slow: bool
) -> list[Content]:
    before, after = (show_value(side.total_ms) for side in both.sides[both.root])
    whole = both.change_ms(both.root)
    words: list[Content] = [
        "Among each side's slowest 5%, the" if is_slow else "The",
        f" mean went from {before} ({baseline}) to {after} ({candidate}): ",
        tag("b", show_change(whole)),
        ".",
    ]
    along = (f for f in both.most_changed(both.root) if both.own_change_ms(f) * whole > 0)
    if first := next(along, None):
        change = show_change(both.own_change_ms(first))
        words += [" The largest move is in ", ui.frame_in_words(first), f": {change}."]
    return words


def sample_caveats(*sides: Profile | None) -> str:
    profiles = [each for each in sides if each]
    counts = (
        f"a fixed random {each.requests:,} of {each.matching:,}"
        if each.requests < each.matching
        else f"all {each.matching:,}"
        for each in profiles
    )
    is_single = sum(each.matching for each in profiles) == 1
    words = "" if is_single else f"Means over {' and '.join(counts)} requests."
    if by_step := sum(each.by_step for each in profiles):
        words += f" Shown by step only: {counted(by_step, 'request')} that ran inside another, "
        words += "or whose spans have expired or are too many."
    return words
