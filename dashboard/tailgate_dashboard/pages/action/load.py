"""Queue time against concurrency, and cold against warm."""

from tailgate_analysis.explain import compare_cold_starts, crowding
from tailgate_analysis.text import counted, show_value
from tailgate_dashboard.charting import Panel, lead
from tailgate_dashboard.drawing.breakdown import stacked_means
from tailgate_dashboard.drawing.distributions import against, slope_sentence
from tailgate_dashboard.drawing.groups import group_table
from tailgate_dashboard.drawing.layers import BLUE
from tailgate_dashboard.drawing.markup import Content, join, muted, notice, tag
from tailgate_dashboard.pages.action.view import View

_NO_QUEUE = (
    "No request here has a `queue` step, so this shows the whole request. To see the wait itself, "
    "take the lock or semaphore with `tailgate.queued(...)`."
)


def show(view: View) -> None:
    view.show(_queue)
    view.show(_cold)


def _queue(view: View) -> Panel:
    if (found := crowding(view.traffic, view.action)) is None:
        return view.missing("Queue time against concurrency", "There are no requests here.")
    relation, has_queue = found.relation, found.has_queue
    timed = "the queue" if has_queue else "the request"
    answer: Content = slope_sentence(relation, "request in flight", timed)
    if found.waits_from:
        last = found.busiest
        answer = [
            "Most requests wait once ",
            tag("b", f"{found.waits_from:,.0f} or more"),
            f" are in flight. At {last.middle:,.0f}, the median wait is ",
            tag("b", show_value(last.median_ms)),
            ".",
            muted(f" ({counted(last.requests, 'request')})"),
        ]
    elif has_queue and relation.slope is not None:
        answer = f"Most requests hardly wait, even with {found.busiest.middle:,.0f} in flight."
    title = f"{'Queue time' if has_queue else 'Duration'} against concurrency"
    colour = view.palette["queue"] if has_queue else BLUE
    return Panel(
        join(
            lead(view.place, title, "Click a point for its requests.", answer, relation.query),
            None if has_queue else notice(_NO_QUEUE),
            view.part(relation.requests),
        ),
        against(relation, "This action's requests in flight, as each began", colour, view.requests),
    )


def _cold(view: View) -> Panel:
    title = "Cold against warm"
    if view.traffic.leaves_out_cold(view.action):
        why = 'The budgets file leaves cold starts out, with `cold_starts = "exclude"`.'
        return view.missing(title, why)
    if (found := compare_cold_starts(view.traffic, view.action)) is None:
        return view.missing(
            title,
            "No request here was the first of its process. The SDK marks those by itself; with "
            "other instrumentation, set `faas.coldstart` on the request's span.",
        )
    cold, *others = found.groups.groups
    median = tag("b", show_value(cold.median_ms))
    answer: list[Content] = [f"The median of {counted(cold.requests, 'cold start')} is ", median]
    answer += [
        [", against ", tag("b", show_value(warm.median_ms)), " when warm"] for warm in others
    ]
    if others and cold.median_ms > others[0].median_ms and found.largest_difference:
        step, ms = found.largest_difference
        culprit = tag("b", view.palette.swatch(step), step)
        answer += ["; ", culprit, f" grows most, by {show_value(ms)} on average"]
    means = {"Cold": found.cold_steps} | ({"Warm": found.warm_steps} if others else {})
    how = "A cold start is the first request of its process."
    return Panel(
        join(
            lead(view.place, title, how, [answer, "."], found.groups.query),
            group_table(found.groups, "Start", view.requests),
            tag("div.aside.muted", "Mean time on the critical path"),
            stacked_means(
                means, view.palette, view.traffic.detail(view.action).prefill_is_estimate
            ),
        )
    )
