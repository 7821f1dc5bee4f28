"""Tokens against time, reasoning, and caches."""

from tailgate_analysis.explain import Groups, ModelWork, histogram, model_work
from tailgate_analysis.text import counted, show_value
from tailgate_dashboard.charting import Panel, lead
from tailgate_dashboard.drawing.colours import estimate_mark
from tailgate_dashboard.drawing.distributions import against, bars, show_rate, slope_sentence
from tailgate_dashboard.drawing.groups import contrast, group_table, show_share
from tailgate_dashboard.drawing.markup import Content, join, tag
from tailgate_dashboard.pages.action.distribution import spread_sentence
from tailgate_dashboard.pages.action.view import View
from tailgate_dashboard.visit import draw

_STREAM = "Stream the answer through `call.stream(...)` inside `tailgate.llm()`"
_USAGE = "ask the provider for usage, or give it to `call.usage(...)`"


def show(view: View) -> None:
    work = _work(view)
    if work.calls_a_model:
        view.show(_first_token, _token_rate)
        view.show(_prefill, _decode)
        view.show(_reasoning)
        view.show(_prompt_cache)
    else:
        view.show(_no_model)
    view.show(_cache)
    if part := view.part(len(view.traffic.detail(view.action))):
        draw(part)


def _work(view: View) -> ModelWork:
    return view.found("model", lambda: model_work(view.traffic, view.action))


def _no_model(view: View) -> Panel:
    return view.missing(
        "Model",
        "No request here calls a model. Wrap such a call in `tailgate.llm()`, or use an "
        "instrumentation that sets `gen_ai.*` attributes, to see first-token time, the token rate, "
        "prefill, decode and reasoning.",
    )


def _first_token(view: View) -> Panel:
    if (found := histogram(view.traffic, view.action, "ttft", 40)) is None:
        why = f"No request here has a first token. {_STREAM}, or call `tailgate.first_token()`."
        return view.missing("First token", why)
    how = " · ".join(f"p{rank:g} {show_value(ms)}" for rank, ms in found.percentiles.items())
    return Panel(
        lead(view.place, "First token", how, spread_sentence(found), found.query),
        bars(found, "Time to the first token", view.requests, 280),
    )


def _token_rate(view: View) -> Panel:
    title = "Tokens a second"
    if (found := histogram(view.traffic, view.action, "tokens_per_second", 40)) is None:
        return view.missing(title, f"No request here has timed tokens. {_STREAM}.")
    median, slow = (tag("b", show_rate(found.percentiles[rank])) for rank in (50, 95))
    answer = (
        f"Half of {counted(found.requests, 'request')} reach ",
        median,
        ", and 95% reach ",
        slow,
        ".",
    )
    return Panel(
        lead(view.place, title, "After the first token.", answer, found.query),
        bars(found, title, view.requests, 280),
    )


def _prefill(view: View) -> Panel:
    work, title = _work(view), "Prefill against prompt length"
    if (found := work.prefill) is None:
        why = f"No request here has both a prefill and input tokens. {_STREAM}, and {_USAGE}."
        return view.missing(title, why)
    answer = slope_sentence(found, "prompt token", "prefill", 1000)
    return Panel(
        lead(view.place, title, estimate_mark(work.prefill_is_estimate), answer, found.query),
        against(
            found, "Prompt tokens that no cache served", view.palette["prefill"], view.requests
        ),
    )


def _decode(view: View) -> Panel:
    work, title = _work(view), "Decode against answer length"
    if (found := work.decode) is None:
        why = f"No request here has both a decode and output tokens. {_STREAM}, and {_USAGE}."
        return view.missing(title, why)
    how = "With reasoning." if work.reasoning else None
    return Panel(
        lead(
            view.place,
            title,
            how,
            slope_sentence(found, "output token", "decode", 100),
            found.query,
        ),
        against(found, "Output tokens", view.palette["decode"], view.requests),
    )


def _reasoning(view: View) -> Panel:
    work = _work(view)
    if (found := work.reasoning) is None:
        why = f"No request here reports reasoning tokens. If the model reasons, {_USAGE}."
        return view.missing("Reasoning", why)
    waited = "the wait for the first token" if work.streams else "the request"
    share = work.reasoning_share
    answer = [
        ["Reasoning is ", tag("b", show_share(share)), " of all output tokens. "]
        if share
        else None,
        slope_sentence(found, "reasoning token", waited, 100),
    ]
    return Panel(
        lead(view.place, "Reasoning", "In the requests that reasoned.", answer, found.query),
        against(found, "Reasoning tokens", view.palette["reasoning"], view.requests),
    )


def _prompt_cache(view: View) -> Panel:
    work, title = _work(view), "Prompt cache"
    if work.prompt_cache is None or not work.prompt_cache.groups:
        why = f"No request here reports cached tokens. If prompts are cached, {_USAGE}."
        return view.missing(title, why)
    served = tag("b", show_share(work.cached_share or 0))
    return _hits(view, title, work.prompt_cache, ["It serves ", served, " of all prompt tokens. "])


def _cache(view: View) -> Panel:
    if (found := _work(view).cache) is None:
        why = 'No span here says whether it hit a cache. Add `tailgate.tag({"cache.hit": found})`.'
        return view.missing("Cache hits", why)
    rate = sum(group.share for group in found.groups if group.label == "Hit")
    return _hits(
        view,
        "Cache hits",
        found,
        [tag("b", show_share(rate)), " of the requests that use a cache hit it. "],
    )


def _hits(view: View, title: str, found: Groups, opening: Content) -> Panel:
    words = {"Hit": "hits", "Miss": "misses"}
    answer = opening, contrast(found, lambda group: words[group.label])
    table = group_table(found, "Cache", view.requests)
    return Panel(join(lead(view.place, title, None, answer, found.query), table))
