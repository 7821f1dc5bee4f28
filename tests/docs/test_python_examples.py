"""Every Python block of the manual runs, and those that define something do what the page says."""

import time

import httpx
import pytest

import tailgate
from tests.docs.application import MESSAGES
from tests.docs.blocks import BLOCKS, PAGES, Block, find


def parents(spans):
    return {span.name: parent.name for span in spans if (parent := spans.parent(span.name))}


async def text_of(chunks):
    deltas = [chunk.choices[0].delta async for chunk in chunks if chunk.choices]
    return "".join(delta.content or "" for delta in deltas)


async def asgi_request(app, method, path):
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as client:
        return await client.request(method, f"http://localhost{path}")


def wsgi_get(app, path):
    with httpx.Client(transport=httpx.WSGITransport(app)) as client:
        return client.get(f"http://localhost{path}")


def test_no_block_is_missed():
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    assert len(BLOCKS) == manual.count("```py") - manual.count("```python integrations/") > 0


@pytest.mark.parametrize("block", BLOCKS, ids=str)
async def test_a_block_runs_without_an_error_or_an_sdk_warning(run, block):
    await run(block)


async def test_a_block_with_a_budget_that_the_sdk_ignores_fails(run):
    with pytest.raises(AssertionError, match="in a jiffy"):
        await run(Block("README.md", 1, 'tailgate.step("s", budget="in a jiffy")(int)()'))


async def test_the_readme(run, spans):
    example = await run(find("README.md", "def chat"))
    assert await text_of(example.chat("why?")) == "abc"
    assert parents(spans) == {"ann_search": "chat", "queue": "chat", "chat smol": "chat"}


async def test_the_guide(run, spans):
    example = await run(find("docs/guide.md", "def chat"))
    assert await example.chat("why?") == "abc"
    assert parents(spans) == {"ann_search": "chat", "chat smol": "chat"}
    assert spans.one("chat smol").attributes["gen_ai.usage.output_tokens"] == 10
    assert spans.one("chat").attributes["tailgate.score.groundedness"] == 0.9


async def test_actions_and_steps(run, spans):
    example = await run(find("docs/sdk.md", "def authenticate"))
    assert await text_of(example.chat("token", MESSAGES)) == "abc"
    assert parents(spans) == dict.fromkeys(["auth", "cache", "queue", "chat smol"], "chat")
    assert spans.one("cache").attributes["cache.hit"] is False


async def test_scores_and_escalations(run, spans):
    example = await run(find("docs/sdk.md", "escalated()"))
    late = spans.one("tailgate.late_score")
    assert (late.trace_id, late.attributes["tailgate.score.groundedness"]) == (
        example.trace_id,
        0.8,
    )
    assert example.chat("why?").text == "large"
    assert spans.one("chat").attributes["tailgate.escalated"] is True
    assert example.to_judge.get_nowait()[0] == spans.one("chat").trace_id


async def test_queues_and_threads(run, spans):
    with tailgate.action("chat"):
        example = await run(find("docs/sdk.md", "tailgate.carry"))
        example.pool.shutdown()
    assert sorted(spans.names()) == ["ann_search"] * 2 + ["chat"] + ["queue"] * 3
    assert {span.trace_id for span in spans} == {spans.one("chat").trace_id}


async def test_the_test_of_instrumentation_passes(run):
    example = await run(find("docs/sdk.md", "capture()"))
    example.test_search_is_a_step()


async def test_the_budget_tests_pass(run, tailgate_budget):
    example = await run(find("docs/ci.md", "tailgate_budget"))
    example.test_chat(tailgate_budget)
    await example.test_one_search(tailgate_budget)


async def test_a_wrapped_client(run, spans):
    example = await run(find("docs/model-calls.md", "tailgate.wrap"))
    assert await text_of(example.chat(MESSAGES)) == "abc"
    assert parents(spans) == {"chat smol": "chat"}
    assert spans.one("chat smol").attributes["gen_ai.usage.input_tokens"] == 100


async def test_any_other_client(run, spans, capsys):
    await run(find("docs/model-calls.md", "engine.generate"))
    assert capsys.readouterr().out == "abc"
    assert spans.one("chat smol").attributes["gen_ai.request.model"] == "smol"


async def test_a_hedged_step(run, spans):
    example = await run(find("docs/hedging.md", "tailgate.hedge"))
    await example.search("why?")
    assert spans[-1].name == "ann_search"
    assert spans[-1].attributes["tailgate.hedge.delay_ms"] == 150


async def test_a_hedged_model_call(run, spans):
    example = await run(find("docs/hedging.md", "tailgate.hedge"))
    reply = await example.create(model="smol", messages=MESSAGES)
    assert reply.choices[0].message.content == "abc"
    assert spans[-1].attributes["tailgate.hedge.delay_ms"] == 800


async def test_the_profiler(run, spans):
    await run(find("docs/profiling.md", "profile=True"))
    deadline = time.monotonic() + 30
    while not spans or "tailgate.profile.stacks" not in spans[-1].attributes:
        assert time.monotonic() < deadline, "no stack was sampled"
        with tailgate.step("rerank", budget="1ms"):
            time.sleep(0.1)
    assert "test_the_profiler" in spans[-1].attributes["tailgate.profile.stacks"]


async def test_the_scoring_function(run):
    example = await run(find("docs/load.md", "def correct"))
    assert example.correct({"_expected": "Paris"}, "It is in PARIS.")
    assert not example.correct({"_expected": "Paris"}, "It is in Rome.")


async def test_the_notebook(run):
    tg = (await run(find("docs/sql.md", "connect("))).tg
    assert len(tg.requests("chat")) == 400
    assert tg.budget_status(since="2h").select("observed", "verdict").rows() == [(700, "ok")]
    assert tg.compare("v1", "v2").select("change_ms", "verdict").rows() == [(100, "regression")]


async def test_a_prediction_in_a_notebook(run):
    example = await run(find("docs/whatif.md", "connect("))
    assert example.prediction["predicted_ms"].item() == pytest.approx(200 + 0.6 * 500)
    assert example.ranking["recoverable_ms"][0] == pytest.approx(500 / 2)


async def test_fastapi(run, spans):
    app = (await run(find("docs/web.md", "add_middleware"))).app
    app.post("/chat/{id}")(lambda id: id)
    assert (await asgi_request(app, "POST", "/chat/7")).json() == "7"
    assert spans.names() == ["POST /chat/{id}"]


async def test_flask(run, spans):
    app = (await run(find("docs/web.md", "app.wsgi_app"))).app
    assert wsgi_get(app, "/health").text == "up"
    assert spans.names() == ["GET /health"]


async def test_django_on_wsgi(run, spans):
    example = await run(find("docs/web.md", "get_wsgi_application"))
    assert wsgi_get(example.application, "/health").text == "up"
    assert spans.names() == ["GET /health"]


async def test_django_on_asgi(run, spans):
    example = await run(find("docs/web.md", "get_asgi_application"))
    assert (await asgi_request(example.application, "GET", "/health")).text == "up"
    assert spans.names() == ["GET /health"]


async def test_an_action_on_a_route_names_the_request(run, spans):
    app = (await run(find("docs/web.md", "@app.post"))).app
    app.add_middleware(tailgate.ASGIMiddleware)
    assert (await asgi_request(app, "POST", "/chat/7")).status_code == 200
    assert spans.names() == ["chat"]
