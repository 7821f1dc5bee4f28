"""A read-only SQL console, beside the schema and worked examples."""

import re
import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache, partial

import orjson
import polars as pl
import streamlit as st

from tailgate_analysis import TailgateError
from tailgate_analysis.selection import Source
from tailgate_analysis.text import counted, show_value, spreadsheet_csv
from tailgate_dashboard import charts, ui
from tailgate_dashboard.markup import Content, Html, heading, link, muted, notice, tag, with_code
from tailgate_dashboard.shell import Url, Visit, came_from_within, controls, draw
from tailgate_sql.query import EXAMPLE_QUERIES, Query, as_frame
from tailgate_sql.read import View

MOST_ROWS = 10_000
MOST_BYTES = 32 * 2**20
SECONDS = 20

_ROWS_ON_A_PAGE = 100
_VIEWS = {"table": "Table", "chart": "Chart"}
_SCOPE = (
    "Read-only DuckDB SQL over the whole store. The window and filters apply only to "
    "`budget_status` and `regressions`. Times are UTC."
)
_HELD = "This query came by a link from outside, and has not run. Read it, then press Run."

_LONGEST_CELL = 500
_TRACE_ID = re.compile("[0-9a-f]{32}")


def show(visit: Visit) -> None:
    url = visit.url
    simulated = ui.simulated_chip(visit.traffic.scope.simulated)
    draw(ui.page_title("SQL", simulated), muted(with_code(_SCOPE)))
    console, reference = st.columns([3, 1], gap="medium")
    sql = url["q"] or next(iter(EXAMPLE_QUERIES.values()))

    with reference:
        titles = {query: title for title, query in EXAMPLE_QUERIES.items()}
        examples = ui.tabs(titles, sql, lambda query: url.to("sql", q=query), "examples")
        schema = _schema(visit.context.connection.source)
        draw(tag("h2", "Examples"), examples, heading("Schema"), schema)

    with console:
        _show_editor(sql)
        is_known = sql in EXAMPLE_QUERIES.values() or sql in st.session_state.get("run", ())
        if not (is_known or came_from_within(url, "q")):
            draw(notice(_HELD, kind="offer"))
            return
        try:
            _show_result(visit, sql)
        except TailgateError as error:
            draw(notice("That did not run:", tag("pre", str(error)), kind="error"))


def _show_editor(sql: str) -> None:
    if st.session_state.get("query-of-url") != sql or "query" not in st.session_state:
        st.session_state["query"] = st.session_state["query-of-url"] = sql
        st.session_state.pop("result", None)
    height = min(max(60 + 19 * sql.count("\n"), 170), 420)
    with st.form("console", border=False):
        st.text_area("Query", sql, key="query", height=height, label_visibility="collapsed")
        st.form_submit_button("Run", type="primary", on_click=_submit)


def _submit() -> None:
    sql = st.session_state["query"]
    st.session_state.setdefault("run", set()).add(sql)
    st.session_state.pop("result", None)
    controls.change_url(q=sql, page=None)


def _show_result(visit: Visit, sql: str) -> None:
    asked = (sql, visit.url.selection())
    if st.session_state.get("result", [None])[0] != asked:
        run = partial(_run, visit, sql)
        is_shared = sql in EXAMPLE_QUERIES.values() and sql not in st.session_state.get("run", ())
        found = visit.cached(("example", sql), run) if is_shared else run()
        st.session_state["result"] = (asked, *found)
    _, result, words = st.session_state["result"]
    view = visit.url.one_of("view", _VIEWS)
    with st.container(horizontal=True, vertical_alignment="center"):
        draw(muted(with_code(words)))
        controls.switch("View", "view", _VIEWS, view)
        csv = partial(spreadsheet_csv, result, marked=True)
        st.download_button("Download CSV", csv, "tailgate.csv", "text/csv", on_click="ignore")
    if view == "table" or result.is_empty():
        _show_table(visit.url, result)
    elif chart := charts.query_chart(result):
        st.vega_lite_chart(spec=chart, width="stretch", theme=None)
    else:
        draw(notice("To draw a chart, select a name, time or number first, then a number."))


def _show_table(url: Url, result: pl.DataFrame) -> None:
    starts = range(0, max(len(result), 1), _ROWS_ON_A_PAGE)
    page = int(url.one_of("page", {str(n): start for n, start in enumerate(starts, 1)}))
    rows = result.slice(first := starts[page - 1], _ROWS_ON_A_PAGE)
    pager = tag(
        "div.aside",
        muted(f"Rows {first + 1:,} to {first + len(rows):,}"),
        link(url.but(page=str(page - 1)), "← Previous") if page > 1 else None,
        link(url.but(page=str(page + 1)), "Next →") if page < len(starts) else None,
    )
    draw(
        result_table(rows, lambda trace: url.to("requests", trace=trace)),
        pager if len(starts) > 1 else None,
    )


def _run(visit: Visit, sql: str) -> tuple[pl.DataFrame, str]:
    began = time.perf_counter()
    query = Query(sql, max_rows=MOST_ROWS + 1, seconds=SECONDS, max_bytes=MOST_BYTES)
    arrow = visit.context.connection.run(query, visit.url.selection())
    took = show_value((time.perf_counter() - began) * 1000)
    try:
        result = as_frame(arrow.slice(0, MOST_ROWS))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
        raise TailgateError("a column's type cannot be shown; cast it to VARCHAR") from None
    if arrow.num_rows > MOST_ROWS:
        return result, f"The first {MOST_ROWS:,} rows, in {took}. `tailgate sql` gives them all."
    return result, f"{counted(arrow.num_rows, 'row')} in {took}"


@cache
def _schema(source: Source) -> list[Html]:
    """The views stay the same for as long as a server runs."""
    return [_describe(view) for view in source.reader.views()]


def _describe(view: View) -> Html:
    columns = (
        (tag("dt", tag("b", name), " ", kind.lower()), tag("dd", with_code(comment)))
        for name, kind, comment in view.columns
    )
    about = tag("p", with_code(view.comment))
    return tag("details.view", tag("summary", view.name), about, tag("dl", columns))


def result_table(rows: pl.DataFrame, to_waterfall: Callable[[str], str]) -> Html:
    def cell(name: str, value: object) -> Content:
        if name == "trace_id" and isinstance(value, str) and _TRACE_ID.fullmatch(value):
            return link(to_waterfall(value), value)
        if value is None:
            return muted("NULL")
        text = _exactly(value)
        text = text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}…"
        shown = _rounded(value) if isinstance(value, float) else text
        return tag("span", shown, title=text) if shown != text or len(text) > 50 else text

    kinds = {name: "number" if t.is_numeric() else "plain" for name, t in rows.schema.items()}
    cells = (
        {
            name: ui.Cell(kinds[name], cell(name, value))
            for name, value in zip(kinds, row, strict=True)
        }
        for row in zip(*map(_values, rows), strict=True)
    )
    return tag("div.result", ui.table(cells, kinds))


def _values(column: pl.Series) -> list[object]:
    try:
        return column.to_list()
    except (ValueError, OverflowError, pl.exceptions.PanicException):  # a date beyond Python's
        return column.to_physical().to_list()


def _exactly(value: object) -> str:
    if isinstance(value, datetime):
        moment = value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
        return moment.isoformat(" ", "milliseconds" if moment.microsecond else "seconds")
    if isinstance(value, bool | list | dict):
        return orjson.dumps(value, str, orjson.OPT_NON_STR_KEYS).decode()
    return value.hex() if isinstance(value, bytes) else str(value)


def _rounded(number: float) -> str:
    return f"{number:.3f}" if number == 0 or 0.01 <= abs(number) < 1e15 else f"{number:.3g}"
