"""An agent's turns and tools."""

from tailgate_analysis.explain import AgentWork, Tool, Turn, agent_work
from tailgate_analysis.text import counted, show_value
from tailgate_dashboard import charts, ui
from tailgate_dashboard.markup import Content, link, muted, notice, tag
from tailgate_dashboard.shell import ActionVisit, Panel, draw
from tailgate_sql.read import WITH_REPEATED_CALL

_TOOLS_COLOUR = "#b7791f"
_COMMON = 0.05  # the share of requests that must reach a turn for the answer to cite it
_NO_TOOLS = "No request here runs a tool. Mark each with `tailgate.tool(name)`."
_NO_ARGUMENTS = (
    "Cannot tell: no tool's span has its arguments, or a digest of them. Decorate the tool with "
    "`tailgate.tool`, or give its block `arguments=`."
)


def show_agent(visit: ActionVisit) -> None:
    work = _work(visit)
    if work.turns:
        visit.show(_by_turns)
        visit.show(_turn_by_turn)
    visit.show(_tools)
    if work.tools:
        visit.show(_repeats)
    if part := visit.sections.sample_note(work.requests):
        draw(part)


def _work(visit: ActionVisit) -> AgentWork:
    return visit.cached("agent", lambda: agent_work(visit.traffic, visit.action))


def _by_turns(visit: ActionVisit) -> Panel:
    title = "Latency against turns"
    if (found := _work(visit).by_turns) is None:
        return Panel(title, body=notice("There are no requests here."))
    answer: Content = ui.slope_sentence(found, "turn", "the request")
    if found.slope is None:
        medians = (
            f"{show_value(each.median_ms)} with {counted(round(each.middle), 'turn')}"
            for each in found.bins
        )
        answer = f"The median is {', '.join(medians)}."
    how = "A turn is one model call. Click a point for its requests."
    chart = charts.relation_chart(found, "Turns", charts.BLUE, visit.requests)
    return Panel(title, how, answer, found.query, chart=chart)


def _turn_by_turn(visit: ActionVisit) -> Panel:
    work = _work(visit)
    longest = max((turn.model_ms or 0) + (turn.tools_ms or 0) for turn in work.turns)
    largest = max(turn.input_tokens or 0 for turn in work.turns)

    def row(turn: Turn) -> ui.Cells:
        parts = [
            ui.Part("model", turn.model_ms or 0, charts.BLUE),
            ui.Part("tools", turn.tools_ms or 0, _TOOLS_COLOUR),
        ]
        prompt = muted("–")
        if tokens := turn.input_tokens:
            prompt = ui.share_bar(tokens / largest, visit.palette["prefill"], f"{tokens:,.0f}")
        requests = visit.requests(f"model_calls >= {turn.number}")
        return {
            "Turn": ui.Cell("plain", str(turn.number)),
            "Time": ui.Cell("wide", ui.stack(parts, longest)),
            "Model": show_value(turn.model_ms),
            "Its tools": show_value(turn.tools_ms),
            "Prompt tokens": ui.Cell("wide", prompt),
            "Requests": link(requests, f"{ui.show_share(turn.share)} →"),
        }

    body = [ui.table(map(row, work.turns))]
    if work.most_turns > len(work.turns):
        body.append(ui.footnote(f"Left out: later turns, up to turn {work.most_turns:,}."))
    how = "Medians of the requests that got so far. A turn's tools are summed, where it ran any."
    query = visit.traffic.chart_queries(visit.action).turns()
    return Panel("Turn by turn", how, _prompt_growth(work.turns), query, body)


def _prompt_growth(turns: list[Turn]) -> Content:
    known = [turn for turn in turns if turn.input_tokens and turn.share >= _COMMON]
    if len(known) < 2:
        return "Too few turns report input tokens to tell how the prompt grows."
    first, last = (
        [tag("b", f"{turn.input_tokens:,.0f}"), f" tokens in turn {turn.number}"]
        for turn in (known[0], known[-1])
    )
    return ["The prompt has ", first, ", and ", last, "."]


def _tools(visit: ActionVisit) -> Panel:
    work, title = _work(visit), "Slowest tools"
    if not work.tools:
        return Panel(title, body=notice(_NO_TOOLS))
    first = work.tools[0]

    def row(tool: Tool) -> ui.Cells:
        share = tool.ms_per_request / (first.ms_per_request or 1)
        bar = ui.share_bar(share, _TOOLS_COLOUR, show_value(tool.ms_per_request))
        return {
            "Tool": ui.name_cell(tool.name),
            "Mean time in a request": ui.Cell("wide", bar),
            "Median call": show_value(tool.median_ms),
            "p95": show_value(tool.p95_ms),
            "Calls": f"{tool.calls:,}",
            "Errors": ui.show_fraction(tool.error_rate),
            "Repeated": muted("–") if tool.repeat_rate is None else ui.show_share(tool.repeat_rate),
        }

    body = [ui.table(map(row, work.tools))]
    if work.tools_left_out:
        body.append(ui.footnote(f"Left out: {counted(work.tools_left_out, 'other tool')}."))
    mean = tag("b", show_value(first.ms_per_request))
    answer = [tag("b", first.name), " takes the most time: ", mean, " a request on average."]
    return Panel(title, None, answer, visit.traffic.chart_queries(visit.action).tools(), body)


def _repeats(visit: ActionVisit) -> Panel:
    found, title = _work(visit).repeats, "Repeated calls"
    if not found.compared:
        return Panel(title, body=notice(_NO_ARGUMENTS))
    answer: Content = f"None among {counted(found.compared, 'tool call')}."
    if found.share:
        answer = [
            tag("b", ui.show_share(found.share)),
            " of requests repeat a call, and spend ",
            tag("b", show_value(found.ms_each)),
            " in the repeats on average. ",
            link(visit.requests(WITH_REPEATED_CALL), "Those requests →"),
        ]
    unknown = ui.footnote(f"Cannot tell for {counted(found.unknown, 'call')} without arguments.")
    how = "The same tool with the same arguments, within one request."
    return Panel(title, how, answer, body=unknown if found.unknown else None)
