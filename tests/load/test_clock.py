"""A stalled generator reads an answer late, but the kernel knows when it came."""

import asyncio
import ssl
import time

import pytest

from tailgate import attributes as names
from tailgate_load.plan import Plan
from tailgate_load.targets import timestamps
from tailgate_load.targets.exchange import Exchange
from tailgate_load.targets.http import HttpTarget
from tests.support.load_server import bare_server

STALL_S = 0.5

linux = pytest.mark.skipif(not timestamps.SUPPORTED, reason="only Linux stamps packets")


async def stalled(url):
    """The last of two requests on one connection. The loop stalls once the server has it."""
    target = HttpTarget(Plan(target=url, rate=1, bodies=[{"stream": True}]), url)
    await target.open()
    for trace in (1, 2):
        exchange = Exchange(0, trace, 1, "r", time.perf_counter_ns())
        due = time.time()
        if trace == 2:
            asyncio.get_running_loop().call_later(0.02, time.sleep, STALL_S)
        await target.send(exchange)
    await target.close()
    return exchange, due


@linux
@pytest.mark.parametrize("tls", [False, True])
def test_a_stall_is_in_neither_the_first_token_nor_the_end(tmp_path, monkeypatch, tls):
    with bare_server(50, tls and tmp_path) as server:
        trust = ssl.create_default_context(cafile=server.certificate)
        monkeypatch.setattr("aiohttp.connector._SSL_CONTEXT_VERIFIED", trust)
        exchange, due = asyncio.run(stalled(f"{server.url}/v1/completions?20"))
        read, _, last = (1000 * (moment - due) for moment in server.log()[f"{2:032x}"])
    end_ms, facts = (exchange.end_ns - exchange.due_ns) / 1e6, exchange.facts
    assert exchange.by_kernel and not exchange.error
    assert 0 < (exchange.sent_ns - exchange.due_ns) / 1e6 < read + 100
    assert end_ms == pytest.approx(last, abs=200)
    for key in (names.FIRST_OUTPUT_MS, names.CALL_FIRST_TOKEN_MS, names.CALL_LAST_TOKEN_MS):
        assert 50 <= facts[key] <= end_ms + 0.01


@pytest.mark.parametrize(
    ("supported", "words"),
    [pytest.param(True, "the kernel's clock", marks=linux), (False, "the generator's own clock")],
)
def test_a_run_says_which_clock_timed_it(load, site, monkeypatch, supported, words):
    monkeypatch.setattr(timestamps, "SUPPORTED", supported)
    result = load(f"{site.url}/echo", "--rate", 100, "--requests", 4, "--warm-up", 0.1)
    assert f"Times are by {words}." in " ".join(result.out.split())
