import json
import random
from itertools import combinations

import pytest
from pytest import approx

from tailgate import attributes as names
from tailgate_analysis.profiles import (
    choice,
    difference,
    load_stacks,
    paths,
    perfetto,
    speedscope,
    stacks_of,
)
from tailgate_analysis.profiles.frames import DEEPEST
from tailgate_analysis.traces import Listing, count_requests, list_requests
from tests.support.spans import span, traffic


def chosen(selected, action="chat"):
    return choice.all_requests(selected, action, Listing(action))


def own(root):
    return {">".join(f.label.name for f in at.path): round(at.own_ms, 6) for at in root.heaviest()}


def random_tree(draw, name, start, end, depth=0):
    spans = (sorted(draw.uniform(start, end * 1.02) for _ in "ab") for _ in range(3 - depth))
    children = (random_tree(draw, draw.choice("abcd"), *ends, depth + 1) for ends in spans)
    return span(name, start, end, *children)


def test_time_is_a_mean_by_path_and_includes_model_phases(read):
    call = {names.MODEL_CALL: True, names.CALL_FIRST_TOKEN_MS: 20, names.CALL_LAST_TOKEN_MS: 60}
    long = span(
        "chat",
        0,
        100,
        span("find", 0, 30, span("db", 10, 30)),
        span("hidden", 5, 25),
        span("model", 40, 100, attributes=call),
    )
    selected = read(traffic([long, span("chat", 0, 20, span("db", 0, 20))])).traffic()
    root = paths.profile(chosen(selected)).root
    assert own(root) == {
        "chat": 5,
        "chat>db": 10,
        "chat>find": 5,
        "chat>find>db": 10,
        "chat>model>prefill": 10,
        "chat>model>decode": 20,
    }
    assert [frame.label.name for frame in root.walk() if frame.estimate] == ["prefill"]


def test_any_traces_sum_to_the_weighted_mean_and_agree_with_the_steps(read, store):
    draw = random.Random(3)
    connection = read(traffic([random_tree(draw, "chat", 0, 50 + n) for n in range(40)]))
    store.execute("UPDATE _requests SET weight = 1 + span_id % 5")
    selected = connection.traffic()
    root, sample = paths.profile(chosen(selected)).root, selected.detail("chat")
    assert root.total_ms == approx((sample.duration * sample.weight).sum() / sample.weight.sum())
    for step, ms in sample.step_means().items():
        assert sum(f.own_ms for f in root.walk() if f.label.step == step) == approx(ms)


def test_recursion_folds_and_depth_is_bounded(read):
    def chain(action, name_of):
        inner = []
        for level in range(400, 0, -1):
            inner = [span(name_of(level), level, 1000 - level, *inner)]
        return span(action, 0, 1000, *inner)

    roots = [chain("chat", lambda n: "ba"[n % 2]), chain("deep", str)]
    selected = read(traffic(roots)).traffic()
    assert own(paths.profile(chosen(selected)).root) == {"chat": 2, "chat>a": 400, "chat>a>b": 598}
    deep = paths.profile(chosen(selected, "deep")).root
    assert deep.total_ms == approx(1000) and len(deep.heaviest()[0].path) == DEEPEST


def test_a_request_inside_another_is_profiled_by_step(read):
    inner = span("inner", 0, 30, span("auth", 0, 10), attributes={names.ACTION: "inner"})
    outer = span("chat", 0, 50, inner, span("x", 0, 50), attributes={names.ACTION: "chat"})
    found = paths.profile(chosen(read(traffic([outer])).traffic(), "inner"))
    assert (own(found.root), found.by_step) == ({"inner": 20, "inner>auth": 10}, 1)


def test_many_requests_or_spans_give_a_fixed_part_of_whole_requests(read, monkeypatch):
    selected = read(traffic([span("chat", 0, 9, span("a", 0, 4), span("b", 4, 9))] * 300)).traffic()
    monkeypatch.setattr(choice, "MOST_REQUESTS", 100)
    assert chosen(selected).part.equals(chosen(selected).part)
    assert 80 < paths.profile(chosen(selected)).requests <= 100
    monkeypatch.setattr(paths, "MOST_SPANS", 31)
    found = paths.profile(chosen(selected))
    assert (found.requests, found.matching, found.by_step) == (10, 300, 0)
    assert own(found.root) == {"chat>a": 4, "chat>b": 5}


@pytest.mark.parametrize(
    ("budgets", "count"),
    [
        ("", 5),
        ('actions.chat = { p50 = "5ms", p95 = "80ms" }', 20),
        ('actions.chat.p95 = "1s"', 6),
    ],
)
def test_slow_is_over_budget_or_else_over_p95(read, budgets, count):
    spans = traffic([span("chat", 0, ms) for ms in range(1, 101)])
    selected = read(spans, budgets=budgets).traffic()
    slow = choice.slow_requests(selected, "chat", Listing("chat"))
    assert paths.profile(slow).root.total_ms == approx(100 - (count - 1) / 2)
    assert count_requests(selected, Listing(at_least_ms=11, at_most_ms=20)) == 10


def test_a_difference_keeps_what_vanished_and_sums_to_the_change(read):
    connection = read(
        traffic([span("chat", 0, 30, span("old", 0, 20))], release="a"),
        traffic([span("chat", 0, 65, span("new", 0, 50))], release="b"),
    )
    both = difference(*(paths.profile(chosen(connection.traffic(release=r))).root for r in "ab"))
    changes = [(f.label.name, both.own_change_ms(f)) for f in both.most_changed(both.root)]
    assert changes == [("new", 50), ("old", -20), ("chat", 5)]
    assert both.change_ms(both.root) == 35


def test_stacks_are_means_for_each_step_and_bad_lines_are_skipped(read):
    def chat(lines, cpu):
        profiled = {names.PROFILE_STACKS: lines, names.PROFILE_CPU_MS: cpu}
        whole = {names.PROFILE_STACKS: "main 99", names.SCORE_PREFIX + "fit": 0.5, "tier": "pro"}
        return span("chat", 0, 90, span("rerank", 0, 80, attributes=profiled), attributes=whole)

    first = "f (a/b.py:1);g (a/b.py:7) 30.0\nf (a/b.py:1);(await) 10.0"
    roots = [chat(first, 30), chat("f (a/b.py:1) 20\nx nan\ny -1\n\nz", "?"), chat(7, 1)]
    connection = read(traffic(roots))
    selected = connection.traffic()
    step, action = load_stacks(chosen(selected)).sampled
    assert own(step.root) == {"rerank>f>g": 15, "rerank>f": 10, "rerank>f>(await)": 5}
    assert (step.calls, step.cpu_ms, step.wait_ms) == (2, 30, None)
    assert action.is_action and action.root.total_ms == 99

    (oldest,) = list_requests(selected, Listing(order="oldest"), 1)
    waterfall = connection.waterfall(oldest["trace_id"])
    assert stacks_of(waterfall).sampled[0].root.total_ms == 40
    assert (waterfall.scores, waterfall.tags) == ({"fit": 0.5}, {"tier": "pro"})


def test_the_code_that_blocks_the_loop_is_not_taken_for_recursion(read):
    lines = {names.PROFILE_STACKS: "f (a.py:1);(event loop blocked by);f (a.py:1);g;g 8"}
    selected = read(traffic([span("chat", 0, 9, attributes=lines)])).traffic()
    (sampled,) = load_stacks(chosen(selected)).sampled
    assert own(sampled.root) == {"chat>f>(event loop blocked by)>f>g": 8}


def test_exports_keep_the_time_and_slices_nest(read):
    draw = random.Random(5)
    connection = read(traffic([random_tree(draw, "chat", 0, 100) for _ in range(8)]))
    selected = connection.traffic()
    for request in list_requests(selected, Listing(), 8):
        waterfall = connection.waterfall(request["trace_id"])
        trees = {"mean": paths.profile(choice.one_request(selected.source, request)).root}
        file = json.loads(speedscope("chat", trees))
        (profile,) = file["profiles"]
        assert sum(profile["weights"]) == approx(100)
        assert {file["shared"]["frames"][s[0]]["name"] for s in profile["samples"]} == {"chat"}

        events = json.loads(perfetto("chat", trees, waterfall))["traceEvents"]
        slices = [(e["tid"], e["ts"], e["ts"] + e["dur"]) for e in events if e["ph"] == "X"]
        assert len(slices) == len(waterfall.bars) + len(list(trees["mean"].walk()))
        for a, b in combinations(sorted(slices), 2):
            assert not (a[0] == b[0] and a[1] < b[1] < a[2] < b[2])
