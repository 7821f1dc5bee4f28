"""Queue time against concurrency, and cold against warm."""

from tailgate_analysis.explain import compare_cold_starts, crowding
from tailgate_analysis.text import counted, show_value
from tailgate_dashboard import charts, ui
from tailgate_dashboard.markup import Content, muted, notice, tag
from tailgate_dashboard.shell import ActionVisit, Panel

_NO_QUEUE = (
    "No request here has a `queue` step, so this shows the whole request. To see the wait itself, "
    "take the lock or semaphore with `tailgate.queued(...)`."
)


def show_load(visit: ActionVisit) -> None:
    visit.show(_queue)
    visit.show(_cold)


def _queue(visit: ActionVisit) -> Panel:
    if (found := crowding(visit.traffic, visit.action)) is None:
        return Panel("Queue time against concurrency", body=notice("There are no requests here."))
    relation, has_queue = found.relation, found.has_queue
    timed = "the queue" if has_queue else "the request"
    answer: Content = ui.slope_sentence(relation, "request in flight", timed)
    if found.waits_from:
        last = found.busiest
        answer = [
            "Most requests wait once ",
            tag("b", f"{found.waits_from:,.0f} or more"),
            f" are in flight. At {last.middle:,.0f}, the median wait is ",
            tag("b", show_value(last.median_ms)),
            ".",
            muted(f" ({counted(last.in_all, 'request')})"),
        ]
    elif has_queue and relation.slope is not None:
        answer = f"Most requests hardly wait, even with {found.busiest.middle:,.0f} in flight."
    title = f"{'Queue time' if has_queue else 'Duration'} against concurrency"
    colour = visit.palette["queue"] if has_queue else charts.BLUE
    notes = [
        None if has_queue else notice(_NO_QUEUE),
        visit.sections.sample_note(relation.requests),
    ]
    axis = "This action's requests in flight, as each began"
    chart = charts.relation_chart(relation, axis, colour, visit.requests)
    return Panel(title, "Click a point for its requests.", answer, relation.query, notes, chart)


def _cold(visit: ActionVisit) -> Panel:
    title = "Cold against warm"
    if visit.traffic.leaves_out_cold(visit.action):
        why = 'The budgets file leaves cold starts out, with `cold_starts = "exclude"`.'
        return Panel(title, body=notice(why))
    if (found := compare_cold_starts(visit.traffic, visit.action)) is None:
        why = (
            "No request here was the first of its process. The SDK marks those by itself; with "
            "other instrumentation, set `faas.coldstart` on the request's span."
        )
        return Panel(title, body=notice(why))
    cold, *others = found.groups.groups
    median = tag("b", show_value(cold.median_ms))
    answer: list[Content] = [f"The median of {counted(cold.requests, 'cold start')} is ", median]
    means = {"Cold": found.cold_steps}
    for warm in others:
        means["Warm"] = found.warm_steps
        answer += [", against ", tag("b", show_value(warm.median_ms)), " when warm"]
        if cold.median_ms > warm.median_ms and found.largest_difference:
            step, ms = found.largest_difference
            answer += [
                "; ",
                visit.palette.bold(step),
                f" grows most, by {show_value(ms)} on average",
            ]
    body = [
        ui.group_table(found.groups, "Start", visit.requests),
        ui.footnote("Mean time on the critical path"),
        ui.stacked_means(
            means, visit.palette, visit.traffic.detail(visit.action).prefill_is_estimate
        ),
    ]
    how = "A cold start is the first request of its process."
    return Panel(title, how, [answer, "."], found.groups.query, body)
