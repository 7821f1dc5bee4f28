"""Tokens against time, reasoning, and caches."""

from tailgate_analysis.explain import Groups, ModelWork, histogram, model_work
from tailgate_analysis.load import show_rate
from tailgate_analysis.text import counted, show_value
from tailgate_dashboard import charts, ui
from tailgate_dashboard.markup import Content, join, notice, tag
from tailgate_dashboard.pages.action.distribution import spread_sentence
from tailgate_dashboard.shell import ActionVisit, Panel, draw, show_panels

_STREAM = "Stream the answer through `call.stream(...)` inside `tailgate.llm()`"
_USAGE = "ask the provider for usage, or give it to `call.usage(...)`"
_NO_MODEL = (
    "No request here calls a model. Wrap such a call in `tailgate.llm()`, or use an "
    "instrumentation that sets `gen_ai.*` attributes, to see first-token time, the token rate, "
    "prefill, decode and reasoning."
)


def show_model(visit: ActionVisit) -> None:
    work = _work(visit)
    if work.calls_a_model:
        visit.show(_first_token, _token_rate)
        visit.show(_prefill, _decode)
        visit.show(_reasoning)
        visit.show(_prompt_cache)
    else:
        show_panels(visit.url, Panel("Model", body=notice(_NO_MODEL)))
    visit.show(_cache)
    if part := visit.sections.sample_note(len(visit.traffic.detail(visit.action))):
        draw(part)


def _work(visit: ActionVisit) -> ModelWork:
    return visit.cached("model", lambda: model_work(visit.traffic, visit.action))


def _first_token(visit: ActionVisit) -> Panel:
    if (found := histogram(visit.traffic, visit.action, "ttft", 40)) is None:
        why = f"No request here has a first token. {_STREAM}, or call `tailgate.first_token()`."
        return Panel("First token", body=notice(why))
    how = " · ".join(f"p{rank:g} {show_value(ms)}" for rank, ms in found.percentiles.items())
    chart = charts.histogram_chart(found, "Time to the first token", visit.requests, 280)
    return Panel("First token", how, spread_sentence(found), found.query, chart=chart)


def _token_rate(visit: ActionVisit) -> Panel:
    title = "Tokens a second"
    if (found := histogram(visit.traffic, visit.action, "tokens_per_second", 40)) is None:
        return Panel(title, body=notice(f"No request here has timed tokens. {_STREAM}."))
    median, slow = (tag("b", show_rate(found.percentiles[rank])) for rank in (50, 95))
    half = f"Half of {counted(found.requests, 'request')}"
    answer = [half, " reach ", median, ", and 95% reach ", slow, "."]
    chart = charts.histogram_chart(found, title, visit.requests, 280)
    return Panel(title, "After the first token.", answer, found.query, chart=chart)


def _prefill(visit: ActionVisit) -> Panel:
    work, title = _work(visit), "Prefill against prompt length"
    if (found := work.prefill) is None:
        why = f"No request here has both a prefill and input tokens. {_STREAM}, and {_USAGE}."
        return Panel(title, body=notice(why))
    answer = ui.slope_sentence(found, "prompt token", "prefill", 1000)
    axis = "Prompt tokens that no cache served"
    chart = charts.relation_chart(found, axis, visit.palette["prefill"], visit.requests)
    return Panel(
        title, ui.estimate_mark(work.prefill_is_estimate), answer, found.query, chart=chart
    )


def _decode(visit: ActionVisit) -> Panel:
    work, title = _work(visit), "Decode against answer length"
    if (found := work.decode) is None:
        why = f"No request here has both a decode and output tokens. {_STREAM}, and {_USAGE}."
        return Panel(title, body=notice(why))
    how = "With reasoning." if work.reasoning else None
    answer = ui.slope_sentence(found, "output token", "decode", 100)
    chart = charts.relation_chart(found, "Output tokens", visit.palette["decode"], visit.requests)
    return Panel(title, how, answer, found.query, chart=chart)


def _reasoning(visit: ActionVisit) -> Panel:
    work = _work(visit)
    if (found := work.reasoning) is None:
        why = f"No request here reports reasoning tokens. If the model reasons, {_USAGE}."
        return Panel("Reasoning", body=notice(why))
    waited = "the wait for the first token" if work.streams else "the request"
    answer = ui.slope_sentence(found, "reasoning token", waited, 100)
    if share := work.reasoning_share:
        answer = join(
            "Reasoning is ", tag("b", ui.show_share(share)), " of all output tokens. ", answer
        )
    chart = charts.relation_chart(
        found, "Reasoning tokens", visit.palette["reasoning"], visit.requests
    )
    return Panel("Reasoning", "In the requests that reasoned.", answer, found.query, chart=chart)


def _prompt_cache(visit: ActionVisit) -> Panel:
    work, title = _work(visit), "Prompt cache"
    if work.prompt_cache is None or not work.prompt_cache.groups:
        why = f"No request here reports cached tokens. If prompts are cached, {_USAGE}."
        return Panel(title, body=notice(why))
    served = tag("b", ui.show_share(work.cached_share or 0))
    return _hits(visit, title, work.prompt_cache, ["It serves ", served, " of all prompt tokens. "])


def _cache(visit: ActionVisit) -> Panel:
    if (found := _work(visit).cache) is None:
        why = 'No span here says whether it hit a cache. Add `tailgate.tag({"cache.hit": found})`.'
        return Panel("Cache hits", body=notice(why))
    rate = sum(group.share for group in found.groups if group.label == "Hit")
    opening = [tag("b", ui.show_share(rate)), " of the requests that use a cache hit it. "]
    return _hits(visit, "Cache hits", found, opening)


def _hits(visit: ActionVisit, title: str, found: Groups, opening: Content) -> Panel:
    words = {"Hit": "hits", "Miss": "misses"}
    answer = opening, ui.contrast(found, lambda group: words[group.label])
    return Panel(title, None, answer, found.query, ui.group_table(found, "Cache", visit.requests))
