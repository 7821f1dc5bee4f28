"""Gathers each request's quality scores."""

import polars as pl

from tailgate_collector.conventions import scores_in
from tailgate_collector.span_table import IS_LATE_SCORE, TRACE

MAX_SCORES = 100  # of one request; those first in the alphabet are kept


def request_scores(nodes: pl.DataFrame, roots: pl.DataFrame) -> pl.Series:
    """A JSON object for each root, or null.

    Of two values for one name, a late one outranks the request's own, which outranks that of a
    span inside it. Among equals, the span that ends last wins.
    """
    if (found := scores_in(nodes["attributes"])) is None:
        return pl.repeat(None, len(roots), dtype=pl.String, eager=True)
    carriers = nodes.select(*TRACE, "root", "is_request", "end_ns", "span_id", late=IS_LATE_SCORE)
    scores = found.hstack(carriers[found["row"]]).lazy()
    requests = roots.lazy().select(*TRACE, "root")
    late = scores.filter("late").drop("root").join(requests, on=TRACE)
    members = pl.format("{}:{}", "name", "value").sort().head(MAX_SCORES).str.join(",")
    objects = (
        pl.concat([scores.filter(~pl.col("late")), late], how="diagonal")
        .sort("late", "is_request", "end_ns", "span_id", "value")
        .unique(["root", "name"], keep="last")
        .group_by("root")
        .agg(scores=members)
        .with_columns(scores="{" + pl.col("scores") + "}")
    )
    return requests.join(objects, on="root", how="left", maintain_order="left").collect()["scores"]
