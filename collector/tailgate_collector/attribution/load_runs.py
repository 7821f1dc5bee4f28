"""Tells the requests of a load run from real traffic, and its client's view from its server's."""

import numpy as np
import polars as pl

from tailgate import attributes as names
from tailgate_collector.attribution import trees
from tailgate_collector.attribution.trees import Flags, Ints
from tailgate_collector.span_table import TRACE

_IN_TRACE_STATE = rf"(?:^|,)\s*{names.LOAD_STATE_KEY}=([^,\s]+)"


def run_labels(nodes: pl.DataFrame) -> pl.Series:
    """For each request: RUN if the generator timed it, RUN/server if it served one of those.

    The trace state labels the server's side even if the generator's span never comes.
    """
    if not nodes["load_run"].count() and not nodes["trace_state"].count():
        return nodes["load_run"].filter(nodes["is_request"])
    said = pl.coalesce("load_run", pl.col("trace_state").str.extract(_IN_TRACE_STATE))
    label = pl.coalesce("load_run", said.min().over(TRACE) + "/server")
    return nodes.select(label.filter("is_request")).to_series()


def sent_by_generator(nodes: pl.DataFrame) -> Flags:
    return (nodes["is_request"] & nodes["load_run"].is_not_null()).to_numpy()


def serves_generator(nodes: pl.DataFrame, parent: Ints, answers_client: Flags) -> Flags:
    """The spans that would have been the request, had a user sent it."""
    sent = sent_by_generator(nodes)
    if not sent.any():
        return sent
    is_action = nodes["action"].is_not_null().to_numpy()
    outer = trees.nearest_above(parent, is_action)
    return np.asarray(answers_client & sent[parent] | is_action & (outer >= 0) & sent[outer])
