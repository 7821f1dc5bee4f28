import json
from random import Random

import numpy as np
import pytest

from tailgate_analysis.allocation import overcommitted
from tailgate_budgets import Budget, TailgateError, load
from tailgate_budgets.editing import set_ceilings
from tests.support.spans import span, traffic

STEPS = {"auth": (20, 0.02), "ann_search": (100, 0.6), "cache": (60, 0.3), "decode": (500, 0.3)}


def chats(seed, count, factors=None):
    """Simulated: auth, then a search beside a look-up, then decode."""
    rng = Random(seed)
    for _ in range(count):
        auth, search, cache, decode = (
            ms * rng.lognormvariate(0, spread) * (factors or {}).get(step, 1)
            for step, (ms, spread) in STEPS.items()
        )
        ready = auth + max(search, cache)
        yield span(
            *("chat", 0, ready + decode + 5),
            span("auth", 0, auth),
            span("ann_search", auth, auth + search),
            span("cache", auth, auth + cache),
            span("decode", ready, ready + decode),
        )


@pytest.mark.parametrize("target", [700, 1500])
def test_fresh_traffic_scaled_to_the_allocation_lands_on_the_target(read, target):
    found = read(traffic(chats(1, 1500), apart_ms=10)).allocate("chat", target)
    factors = {each.step: each.budget_ms / each.observed_ms for each in found.steps}
    fresh = np.quantile([root.end for root in chats(2, 5000, factors)], 0.95)
    assert target * 0.99 <= found.predicted_ms <= target
    assert fresh == pytest.approx(target, rel=0.05)
    assert abs(1 - factors["ann_search"]) > abs(1 - factors["decode"]) > abs(1 - factors["auth"])


def test_a_kept_step_stays_and_may_put_the_target_out_of_reach(read):
    found = read(traffic(chats(1, 300))).allocate("chat", 700, keep=["decode"])
    assert (found.reachable, found.predicted_ms > 800) == (False, True)
    assert found.steps[-1].budget_ms == pytest.approx(found.steps[-1].observed_ms)
    assert "out of reach" in found.summary


@pytest.mark.slow
def test_write_keeps_the_rest_of_the_file_and_ends_the_warning(read, store, cli, tmp_path):
    text = """# Ours.
[actions.chat]
P95 = "900ms"  # promised

[actions.chat.steps]
decode = { p95 = "890ms", p99 = "2s" }  # the model
ann_search = "600ms"
"""
    connection = read(traffic(chats(1, 300)), budgets=text)
    assert "cannot meet its own" in overcommitted(connection.traffic(), "chat")
    store.close()
    (path := tmp_path / "budgets.toml").write_text(text)
    assert "cannot meet its own" in cli("report").out
    assert (cli("allocate", "--target", "50ms", "--write").code, path.read_text()) == (1, text)
    assert "only a part" in cli("allocate", "--target", "0.8s", "--where", "true", "--write").err
    assert path.read_text() == text
    found = json.loads(cli("allocate", "--target", "0.8s", "--write", "--format", "json").out)
    lines = {(line.step, line.percentile): line.target for line in load(path).lines()}
    expected = {(each["step"], 95): each["budget_ms"] for each in found["steps"]}
    assert lines == expected | {(None, 95): 800, ("decode", 99): 2000}
    assert all(comment in path.read_text() for comment in ("# Ours.", "# promised", "# the model"))
    assert "cannot meet" not in cli("report").out


@pytest.mark.parametrize(
    "text",
    [
        "",
        'actions.chat.p50 = "1s"\nactions.chat.steps.auth = "9ms"\n',
        'actions = { chat = { p95 = "1s" } }\n',
        '\ufeff[actions.chat]\r\np99.9 = "3s"\r\n[actions.other]\r\nmax = "1s"\r\n',
    ],
)
def test_files_of_any_shape_are_updated(tmp_path, text):
    (path := tmp_path / "budgets.toml").write_text(text, newline="")
    before = {line for line in load(path).lines() if line.percentile != 95}
    lines = [
        Budget("chat", step, "duration", 95, 40, "ms", "file") for step in (None, "auth", "a b")
    ]
    set_ceilings(path, lines)
    assert set(load(path).lines()) == before | set(lines)


def test_a_segment_s_ceilings_go_into_its_own_table(read, store, cli, tmp_path):
    read(traffic(chats(1, 200), release="a"), traffic(chats(2, 200, {"decode": 0.5}), release="b"))
    store.close()
    text = """[actions.chat]
p95 = "1s"

[actions.chat.segments.quick]
where = "release = 'b'"
p95 = "500ms"
"""
    (path := tmp_path / "budgets.toml").write_text(text)
    found = json.loads(cli("allocate", "--segment", "quick", "--write", "--format", "json").out)
    assert found["observed_ms"] < 700 and found["target_ms"] == 500
    assert {line.segment for line in load(path).lines() if line.step} == {"quick"}
    assert "it has: quick" in cli("allocate", "--segment", "slow").err


def test_without_a_target_it_asks_for_one(read):
    with pytest.raises(TailgateError, match="--target"):
        read(traffic(chats(1, 5))).allocate("chat")
