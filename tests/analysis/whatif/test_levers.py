import json
import re

import pytest

from tailgate_analysis import TailgateError
from tailgate_analysis.whatif import Study, from_options, together
from tailgate_analysis.whatif.levers import typed
from tests.support.spans import span, traffic

BUDGETS = '[actions.chat]\np95 = "400ms"\n'


def call(start, prompt=1000, answer=101, thinking=0, cached=0, phases=True, hidden=False):
    """20 ms, then 0.1 ms for each prompt token and 2 ms for each further output token."""
    prefill = 20 + 0.1 * (prompt - cached)
    attributes = {
        "tailgate.llm": True,
        "gen_ai.usage.input_tokens": prompt,
        "gen_ai.usage.cache_read.input_tokens": cached,
        "gen_ai.usage.output_tokens": answer + thinking,
        "gen_ai.usage.reasoning.output_tokens": thinking,
    }
    if phases:
        attributes["tailgate.llm.first_token_ms"] = prefill + 2 * thinking
    if phases and thinking and not hidden:
        attributes["tailgate.llm.first_reasoning_ms"] = prefill
    return span("llm", start, start + prefill + 2 * (thinking + answer - 1), attributes=attributes)


def chat(*steps, **attributes):
    return span("chat", 0, steps[-1].end, *steps, attributes=attributes)


def longest(study, metric=None, **levers):
    found = study.predict(from_options(**levers), metric, 100)
    return pytest.approx(found.line.after.observed, rel=0.002)


@pytest.fixture
def study_of(read):
    return lambda requests: Study(read(traffic(requests)).traffic(), "chat")


@pytest.mark.parametrize("hidden", [False, True])
def test_tokens_shorten_their_phases(study_of, hidden):
    study = study_of([chat(span("auth", 0, 10), call(10, thinking=50, hidden=hidden))])
    assert longest(study, max_tokens=51) == 330
    assert longest(study, shorten_output="50%") == 329
    assert longest(study, no_reasoning=True) == 330
    assert longest(study, "ttft", no_reasoning=True) == 130
    assert longest(study, "ttft", max_tokens=51) == 230
    assert longest(study, no_reasoning=True, max_tokens=51, scale={"decode": 0.5}) == 180


@pytest.mark.parametrize("phases", [True, False])
def test_what_a_token_costs_is_fitted(study_of, phases):
    sizes = [(prompt, answer) for prompt in range(200, 1001, 200) for answer in range(21, 102, 20)]
    study = study_of(chat(call(0, *size, phases=phases)) for size in sizes)
    assert longest(study, prefix_hit_rate=0.5) == 270
    assert longest(study, max_tokens=51, prefix_hit_rate=0.5) == 170
    assert longest(study, stream=True) == 120


def test_misses_become_like_hits(read):
    hit = chat(span("cache", 0, 5, attributes={"cache.hit": True}), span("render", 5, 15))
    miss = chat(span("cache", 0, 5, attributes={"cache.hit": False}), span("db", 5, 100))
    store = read(traffic([hit] * 20 + [miss] * 80))
    for rate, median in (("45%", 100), ("55%", 15)):
        found = store.whatif("chat", {"cache_hit_rate": rate}, percentile=50)
        assert found["predicted_ms"].item() == median
    with pytest.raises(TailgateError, match=r"already 20\.0%"):
        store.whatif("chat", {"cache_hit_rate": 0.1})


def test_cold_requests_become_like_warm_ones(study_of):
    cold = chat(span("auth", 0, 500), span("db", 500, 560), **{"faas.coldstart": True})
    study = study_of([cold] + [chat(span("auth", 0, 10), span("db", 10, 60))] * 9)
    assert longest(study, no_cold_starts=True) == 70


@pytest.fixture
def agent(read, store, tmp_path):
    tools = [span("tool", 120 + 30 * n, 150 + 30 * n) for n in range(4)]
    read(traffic([chat(call(0, answer=1), *tools, call(240))] * 100))
    store.close()
    (tmp_path / "budgets.toml").write_text(BUDGETS)


def test_the_command_predicts_and_ranks(agent, cli):
    found = json.loads(cli("whatif", "--scale", "llm=0.5", "--format", "json").out)
    expected = {"percentile": 95, "observed_ms": 560, "predicted_ms": 340, "low_ms": 340}
    assert found | expected | {"high_ms": 340, "extra_calls": 0, "verdict": "ok"} == found
    words = cli("whatif", "--action", "chat", "--parallel", "tool", "--max-tokens", "91").out
    assert "from 560 ms to 450 ms (−110 ms). The budget of 400 ms would not hold." in words

    words = cli("whatif").out
    assert re.search(r"Halve prefill +120 ms.*Run the calls of tool together +90 ms", words, re.S)
    assert "100% of requests make 2 model calls one after another" in words
    assert "call tool 4 times one after another: 30 ms each, 120 ms in all" in words

    refused = cli("whatif", "--scale", "decode=-1")
    assert (refused.code, refused.err.count("\n"), refused.out) == (2, 1, "")


def test_senseless_questions_are_refused(read):
    study = Study(read(traffic([chat(call(0))])).traffic(), "chat")
    for options, words in {
        "scale decod=0.5": "did you mean 'decode'",
        "scale decode=nan": "needs a factor above 0",
        "scale decode": "as in --scale decode=0.5",
        "scale decode=1, scale decode=2": "disagree",
        "cache-hit-rate 80": "up to 100%",
        "cache-hit-rate 80%": "says whether a cache hit",
        "max-tokens 1.5": "a whole number",
        "load 2": "no queue is recorded",
        "no-reasoning": "records reasoning",
        "no-cold-starts": "no cold start",
        "faster": "there is no lever",
    }.items():
        with pytest.raises(TailgateError, match=words):
            study.predict(together(typed(*each.split()) for each in options.split(",")))
    with pytest.raises(TailgateError, match="is no percentile"):
        study.predict([], percentile=0.95)
    assert "we cannot tell" in study.predict([typed("remove", "decode")]).notes[0]
