"""Finds the requests in a table of spans, and gives each a tree of its own."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from tailgate_collector.attribution import trees
from tailgate_collector.attribution.trees import Flags, Ints
from tailgate_collector.span_table import IS_LATE_SCORE, TRACE, Kind

# An action nested deeper than this is a step of those around it, but no request.
MAX_ACTION_DEPTH = 16


@dataclass(frozen=True)
class Forest:
    """Node `i` is span `i` for every span; further nodes repeat the spans of nested actions."""

    span: Ints
    parent: Ints
    is_request: Flags
    first_parent: Ints  # of each span, before requests were made roots


def build(spans: pl.DataFrame, complete: bool) -> Forest:
    """`spans` holds whole traces, each in adjacent rows. If `complete`, no more are expected."""
    is_work = spans.select(~IS_LATE_SCORE).to_series().to_numpy()  # a late score stands alone
    parent = trees.break_cycles(np.where(is_work, _parent_rows(spans), -1))
    start_up = spans["start_up"].fill_null(False).to_numpy()
    if start_up.any():  # an engine's workers may go on naming its start as their parent
        start_up = trees.fold_ancestors(parent, start_up, np.logical_and)
        parent = np.where(start_up[parent] & (spans["kind"].to_numpy() == Kind.SERVER), -1, parent)
        is_work = is_work & ~start_up
    is_work = is_work & (trees.nearest(parent, spans["ignored"].to_numpy()) < 0)
    is_action = spans["action"].is_not_null().to_numpy() & is_work
    outer = trees.nearest_above(parent, is_action)
    stands = _stands_for_request(spans, _replaces_root(spans, parent, is_action))
    is_request = stands & is_work & (parent < 0) | is_action & (outer < 0)
    orphan = is_work & (parent < 0) & ~is_request
    if complete and orphan.any():
        is_request |= _orphan_requests(spans, orphan, is_request)
    forest = Forest(np.arange(len(parent)), np.where(is_request, -1, parent), is_request, parent)
    depth = trees.fold_ancestors(forest.parent, is_action.astype(np.int64), np.add)
    nested = is_action & (outer >= 0) & (depth <= MAX_ACTION_DEPTH)
    return _with_copies(forest, nested) if nested.any() else forest


def _parent_rows(spans: pl.DataFrame) -> Ints:
    rows = spans.select(*TRACE, parent_id="span_id").with_row_index("row")
    found = spans.select(*TRACE, "parent_id").join(
        rows, on=[*TRACE, "parent_id"], how="left", maintain_order="left"
    )
    return found["row"].cast(pl.Int64).fill_null(-1).to_numpy()


def _replaces_root(spans: pl.DataFrame, parent: Ints, is_action: Flags) -> Flags:
    """A job that a rule makes an action leaves the request that sent it a request too."""
    by_rule = is_action & ~spans["marked_action"].to_numpy()
    if not by_rule.any():
        return is_action
    is_job = spans.select(
        pl.col("follows") | pl.col("from_enqueue") | (pl.col("kind") == Kind.CONSUMER.value)
    )
    job = trees.nearest(parent, is_job.to_series().to_numpy() & (parent >= 0))
    return np.asarray(is_action & ~(by_rule & (job >= 0)))


def _stands_for_request(spans: pl.DataFrame, replaces_root: Flags) -> Flags:
    """Which spans are requests if they have no parent here."""
    is_root = (pl.col("parent_id") == 0) | (pl.col("parent_id") == pl.col("span_id"))
    is_entry = pl.col("kind").is_in([Kind.SERVER.value, Kind.CONSUMER.value])
    has_action = pl.col("replaces_root").any().over(TRACE)
    is_stated = pl.col("stated_root").fill_null(False)
    marked = spans.with_columns(replaces_root=replaces_root)
    return marked.select((is_root | is_entry | is_stated) & ~has_action).to_series().to_numpy()


def _orphan_requests(spans: pl.DataFrame, orphan: Flags, is_request: Flags) -> Flags:
    """In a trace without a request, the tops that are not plainly steps of a lost one."""
    is_step = pl.col("stated_step").is_not_null() | pl.col("work").is_not_null()
    is_step |= pl.any_horizontal(pl.col("tool", "transport").fill_null(False))
    calls_out = pl.col("kind").is_in([Kind.CLIENT.value, Kind.PRODUCER.value])
    is_step |= calls_out & ~pl.col("model_call").fill_null(False)
    all_alike = pl.col("plain_name").filter("orphan").n_unique().over(*TRACE, "parent_id") == 1
    stands_in = pl.col("orphan") & ~is_step & all_alike & ~pl.col("is_request").any().over(TRACE)
    marked = spans.with_columns(orphan=orphan, is_request=is_request)
    return marked.select(stands_in).to_series().to_numpy()


def _with_copies(forest: Forest, nested: Flags) -> Forest:
    """Append a copy of each nested action's subtree, as a request of its own."""
    count = len(forest.span)
    next_outer = trees.nearest_above(forest.parent, nested)
    span, action = forest.span, trees.nearest(forest.parent, nested)
    copies = []
    while (inside := action >= 0).any():
        span, action = span[inside], action[inside]
        copies.append(action * count + span)
        action = next_outer[action]
    keys = np.sort(np.concatenate(copies))
    action, span = np.divmod(keys, count)
    parent = count + np.searchsorted(keys, action * count + forest.parent[span])
    return Forest(
        np.concatenate([forest.span, span]),
        np.concatenate([forest.parent, np.where(span == action, -1, parent)]),
        np.concatenate([forest.is_request, span == action]),
        forest.first_parent,
    )
