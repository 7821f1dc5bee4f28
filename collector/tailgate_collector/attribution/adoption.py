"""Finds a home on the critical path for work that outlives the span it began in.

A handler that opens a model's stream and returns it ends long before the stream does, while the
request goes on waiting. Clipped to that handler, the whole decode would be lost.
"""

import numpy as np

from tailgate_collector.attribution.critical_path import SLACK_DIVISOR
from tailgate_collector.attribution.trees import Flags, Ints

_MOST_LEVELS = 32


def adoptive_parents(adoptable: Flags, parent: Ints, start: Ints, end: Ints) -> Ints:
    """Move each adoptable node above every ancestor that it outlives, unless that is the root."""
    lasts_until = end + (end - start) // SLACK_DIVISOR
    result = parent.copy()
    node = np.flatnonzero(adoptable & (parent >= 0))
    above, home = parent[node], parent[node]
    for _ in range(_MOST_LEVELS):
        outlived = end[node] > lasts_until[above]
        home = np.where(outlived, parent[above], home)
        above = parent[above]
        arrived = above < 0
        housed = arrived & (home >= 0)
        result[node[housed]] = home[housed]
        node, above, home = node[~arrived], above[~arrived], home[~arrived]
        if not node.size:
            break
    return result
