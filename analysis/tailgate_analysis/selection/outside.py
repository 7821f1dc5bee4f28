"""What the store has beyond a selection's window."""

from tailgate_analysis.selection.traffic import Traffic
from tailgate_analysis.text import counted, listed, show_range

_MOST_NAMED = 4
_NEGLIGIBLE = 0.01


def outside_window(traffic: Traffic) -> str | None:
    scope = traffic.scope
    if not scope.requests or not (scope.since or scope.until) or scope.where:
        return None
    every = traffic.reader.counts(scope.filter.between(None, None), ["action"])
    more = int(every["requests"].sum()) - scope.requests
    absent = sorted(set(every["action"]).difference(traffic.action_names))
    if not absent and more <= _NEGLIGIBLE * scope.requests:
        return None
    words = (
        f"Outside this window: {counted(more, 'more request')}. "
        f"The data runs from {show_range(min(every['first']), max(every['last']))}."
    )
    if absent:
        words += f" Only there: {listed(absent, _MOST_NAMED)}."
    return words
