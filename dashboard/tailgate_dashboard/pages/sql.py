"""A read-only SQL console, beside the schema and worked examples."""

import time
from functools import partial

import polars as pl
import streamlit as st

from tailgate_analysis import TailgateError, catalog
from tailgate_analysis.example_queries import EXAMPLE_QUERIES
from tailgate_analysis.source import as_frame
from tailgate_analysis.wording import counted, show_value
from tailgate_dashboard import controls
from tailgate_dashboard.drawing.markup import Html, heading, link, muted, notice, tag
from tailgate_dashboard.spreadsheet import as_csv
from tailgate_dashboard.visit import Visit, draw, simulated_chip
from tailgate_sql.sandbox import Query

MOST_ROWS = 10_000
MOST_BYTES = 32 * 2**20
SECONDS = 20

_VIEWS = {"table": "Table", "chart": "Chart"}
_SCOPE = "Queries read the whole store; the window and filters apply to budget_status alone."


def show(visit: Visit) -> None:
    place, snapshot = visit.place, visit.snapshot
    simulated = simulated_chip(snapshot.traffic.scope.simulated)
    draw(tag("div.title", tag("h1", "SQL"), simulated), muted(_SCOPE, " Times are UTC."))
    console, reference = st.columns([3, 1], gap="medium")

    with console:
        sql = place["q"] or next(iter(EXAMPLE_QUERIES.values()))
        if st.session_state.get("query-of-url") != sql or "query" not in st.session_state:
            st.session_state["query"] = st.session_state["query-of-url"] = sql
            st.session_state.pop("result", None)
        with st.form("console", border=False):
            st.text_area("Query", sql, key="query", height=190, label_visibility="collapsed")
            st.form_submit_button("Run", type="primary", on_click=_submit)
        try:
            _show_result(visit, sql)
        except TailgateError as error:
            draw(notice(f"That did not run: {error}", kind="error"))

    with reference:
        examples = (link(place.but(q=q), title) for title, q in EXAMPLE_QUERIES.items())
        views = snapshot.keep("views", lambda: catalog.views(snapshot.traffic.source))
        draw(
            tag("h2", "Examples"),
            tag("div.examples", examples),
            heading("Schema"),
            map(_describe, views),
        )


def _submit() -> None:
    controls.change_url(q=st.session_state["query"])
    st.session_state.pop("result", None)


def _show_result(visit: Visit, sql: str) -> None:
    asked = (sql, visit.place.selection())
    if st.session_state.get("result", [None])[0] != asked:
        st.session_state["result"] = (asked, *_run(visit, sql))
    _, result, words = st.session_state["result"]
    view = visit.place.one_of("view", _VIEWS)
    with st.container(horizontal=True, vertical_alignment="center"):
        draw(muted(words))
        controls.switch("View", "view", _VIEWS, view)
        csv = partial(as_csv, result)
        st.download_button("Download CSV", csv, "tailgate.csv", "text/csv", on_click="ignore")
    if view == "table":
        st.dataframe(result.to_arrow(compat_level=pl.CompatLevel.oldest()), hide_index=True)
        return

    from tailgate_dashboard.drawing.result_chart import result_chart

    if (chart := result_chart(result)) is None:
        draw(notice("To draw a chart, select a name, time or number first, then a number."))
    else:
        st.altair_chart(chart, width="stretch")


def _run(visit: Visit, sql: str) -> tuple[pl.DataFrame, str]:
    began = time.perf_counter()
    query = Query(sql, max_rows=MOST_ROWS + 1, seconds=SECONDS)
    table = visit.context.connection.run(query, visit.place.selection())
    took = show_value((time.perf_counter() - began) * 1000)
    if table.nbytes > MOST_BYTES:
        raise TailgateError("the result is over 32 MiB; add a LIMIT, or use `tailgate sql`")
    try:
        result = as_frame(table.slice(0, MOST_ROWS))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
        raise TailgateError("a column's type cannot be shown; cast it to VARCHAR") from None
    if table.num_rows > MOST_ROWS:
        return result, f"The first {MOST_ROWS:,} rows, in {took}. tailgate sql gives them all."
    return result, f"{counted(table.num_rows, 'row')} in {took}"


def _describe(view: catalog.View) -> Html:
    columns = (
        (tag("dt", tag("b", name), " ", kind.lower()), tag("dd", comment.replace("`", "")))
        for name, kind, comment in view.columns
    )
    about = tag("p", view.comment.replace("`", ""))
    return tag("details.view", tag("summary", view.name), about, tag("dl", columns))
