import asyncio
import json
import time

import pytest

import tailgate
from tailgate_analysis import connect
from tailgate_load.plan import Plan
from tailgate_load.running import run

SLOT = asyncio.Semaphore(1)


def plain(word, k):
    with tailgate.step("embed"):
        return word * k


async def awaited(word, k):
    return plain(word, k)


def yielding(body):
    yield from plain(**body)


@tailgate.action("inner")
async def streaming(word, k):
    for piece in plain(word, k):
        yield piece


def wrapped(word, k):
    return awaited(word, k)


@tailgate.action("chat")
async def one_at_a_time():
    async with tailgate.queued(SLOT):
        with tailgate.step("decode"):
            await asyncio.sleep(0.02)


def length(body, answer):
    return len(answer)


def quick(target, **more):
    return Plan(target=target, rate=200, requests=3, warm_up_s=0, max_lag_ms=9000, **more)


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    return tmp_path_factory.mktemp("functions") / "s.duckdb"


@pytest.mark.parametrize("function", [plain, yielding, streaming, wrapped])
def test_every_kind_of_function_is_timed_with_its_steps_and_scored(function, db):
    more = {"attributes": {"variant": "wide"}, "score": length}
    stored = run(quick(function, bodies=[{"word": "ab", "k": 3}], **more), db)
    requests = connect(db).sql(f"FROM requests WHERE load_run = '{stored.name}'")
    assert requests["action"].to_list() == [function.__name__] * 3
    assert requests["ttft_ms"].count() == (3 if function in (yielding, streaming) else 0)
    said = json.loads(requests["attributes"][0])
    assert (said["variant"], said["tailgate.score.length"]) == ("wide", 6)
    steps = f"SELECT DISTINCT step FROM request_steps WHERE action = '{stored.action}' ORDER BY 1"
    assert connect(db).sql(steps)["step"].to_list() == ["embed", "other"]


def test_an_exception_and_a_hang_are_failures_and_a_faulty_scorer_loses_nothing(db, caplog):
    def moody(mood):
        time.sleep(30 * (mood == "hang"))
        return {"fine": 1, "hang": 2}[mood]

    bodies = [{"mood": mood} for mood in ("raise", "hang", "fine")]
    plan = quick(moody, bodies=bodies, timeout_s=1, score=lambda body, answer: 1 / 0)
    run(plan, db)
    assert connect(db).sql("FROM requests WHERE load_run IS NULL").is_empty()
    requests = connect(db).requests(load_run="latest")
    kinds = [json.loads(text).get("error.type") for text in requests["attributes"]]
    assert kinds == ["KeyError", "timeout", None]
    assert "No score for 1 answer: ZeroDivisionError" in caplog.text


def test_a_sweep_stops_past_the_knee_names_the_queue_and_fails_the_gate(cli, load, tmp_path):
    (tmp_path / "budgets.toml").write_text('[actions.chat]\np95 = "60s"\n')
    options = ("--action", "chat", "--sweep", "5,200,400", "--duration", 0.25, "--name", "s")
    result = load(f"{__name__}:one_at_a_time", *options, "--format", "json")
    sweep = json.loads(result.out)
    assert [run["name"] for run in sweep["runs"]] == ["s@5", "s@200"]
    assert (sweep["highest_rate"], sweep["knee_rate"], sweep["takeover_step"]) == (5, 200, "queue")
    assert sweep["highest_settled_rate"] is None and "too few" in sweep["notes"][0]
    assert sweep["runs"][1]["goodput"] <= 51
    gate = cli("check", "--load-run", "latest")
    assert gate.code == 1 and "the backlog kept growing" in gate.out
    assert "s@5, s@200" in cli("check", "--load-run", "s").err
