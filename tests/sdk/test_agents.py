import asyncio
import inspect

import pytest

import tailgate

DIGEST = "tailgate.tool.digest"


def test_a_tool_records_its_name_and_only_a_digest_of_its_arguments(spans):
    class Tools:
        @tailgate.tool
        async def search(self, query, **options):
            return query

    async def agent():
        assert await Tools().search("secret", a=1, b=2) == "secret"
        await Tools().search("secret", b=2, a=1)
        await Tools().search("other")
        await Tools().search(object())
        await Tools().search(list(range(5000)))
        async with tailgate.tool("search", arguments='{"q": "secret"}', p95="1s"):
            pass

    assert inspect.iscoroutinefunction(Tools.search)
    asyncio.run(agent())
    first, same, other, opaque, large, block = (span.attributes for span in spans)
    assert first[DIGEST] == same[DIGEST] != other[DIGEST]
    assert DIGEST not in opaque | large
    assert len(block.pop(DIGEST)) == 16
    assert block == {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "search",
        "tailgate.step": "search",
        "tailgate.budget": "p95=1000",
    }


def test_another_process_gives_another_digest(program):
    source = """
        from tailgate.testing import capture
        with capture() as spans, tailgate.tool("search", arguments="same"):
            pass
        print(spans.one("search").attributes["tailgate.tool.digest"])
    """
    assert program(source).stdout != program(source).stdout


def test_a_tool_that_streams_or_fails_leaves_its_caller_alone(spans):
    @tailgate.tool("read")
    def read(path):
        yield path
        raise OSError

    with tailgate.action("agent"), pytest.raises(OSError):
        list(read("a"))
    assert spans.one("read").attributes["error.type"] == "OSError"
    assert DIGEST not in spans.one("agent").attributes


def test_a_session_is_a_call_in_a_request_or_a_block_around_several(spans):
    async def user(name):
        async with tailgate.session(name):
            for turn in "12":
                with tailgate.action(name + turn):
                    await asyncio.sleep(0)

    async def both():
        await asyncio.gather(user("a"), user("b"))

    asyncio.run(both())
    with tailgate.session("c"), tailgate.session(None), tailgate.action("anonymous"):
        pass
    with tailgate.action("called"), tailgate.step("auth"):
        tailgate.session(7)
        with tailgate.action("nested"):
            pass
    with tailgate.action("later"):
        pass
    found = {span.name: span.attributes.get("session.id") for span in spans}
    assert {name: id_ for name, id_ in found.items() if id_} == {
        **{"a1": "a", "a2": "a", "b1": "b", "b2": "b"},
        **{"called": "7", "nested": "7"},
    }


def test_a_pause_is_marked(spans):
    with tailgate.action("agent"), tailgate.paused():
        pass
    assert spans.one("paused").attributes["tailgate.paused"] is True


def test_all_run_while_the_sdk_is_off():
    with tailgate.session("a"), tailgate.paused(), tailgate.tool("search", arguments=1):
        assert tailgate.tool(abs)(-1) == 1
