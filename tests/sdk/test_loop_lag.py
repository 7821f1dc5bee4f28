import asyncio
import gc
import subprocess
import sys
import time
import weakref

import pytest

import tailgate
from tailgate import attributes as names
from tailgate._core.loop_lag import monitor
from tailgate.testing import capture
from tests.support.processes import eventually

BLOCK_S = 0.4


@pytest.fixture(params=["asyncio", "uvloop"])
def run(request):
    return pytest.importorskip(request.param).run


@tailgate.action("chat")
async def victim():
    with tailgate.step("decode"):
        await asyncio.sleep(0.2)


def holding_the_gil():
    import ctypes

    ctypes.PyDLL(None).usleep(round(BLOCK_S * 1e6))
    time.sleep(BLOCK_S / 4)  # or another waiting thread may take the monitor's turn


@pytest.mark.parametrize("block", [lambda: time.sleep(BLOCK_S), holding_the_gil])
def test_the_victim_and_the_culprit_both_name_the_step_that_blocks(run, block):
    @tailgate.action("export")
    async def culprit():
        with tailgate.step("render"):
            await asyncio.sleep(0.15)
            block()
            await asyncio.sleep(0)

    async def main():
        await asyncio.gather(victim(), culprit())

    with capture() as spans:
        run(main())
    for action in ("chat", "export"):
        request = spans.one(action)
        facts = request.attributes
        assert BLOCK_S * 500 < facts[names.LOOP_LAG_MS] <= request.duration_ms + 1
        blocker = facts[names.LOOP_BLOCKING_ACTION], facts[names.LOOP_BLOCKING_STEP]
        assert blocker == ("export", "render")


def test_a_block_counts_for_a_request_that_ends_in_it_and_not_for_the_next(run):
    async def main():
        with tailgate.action("first"), tailgate.step("save"):
            time.sleep(BLOCK_S)
        with tailgate.action("second"):
            await asyncio.to_thread(time.sleep, BLOCK_S)

    with capture() as spans:
        run(main())
    assert spans.one("first").attributes[names.LOOP_BLOCKING_STEP] == "save"
    assert spans.one("second").attributes[names.LOOP_LAG_MS] < BLOCK_S * 500


def test_nothing_is_measured_outside_a_loop():
    with capture() as spans, tailgate.action("job"):
        pass
    assert names.LOOP_LAG_MS not in spans.one("job").attributes


def test_an_idle_loop_is_left_alone_and_is_not_kept_alive(run):
    async def main():
        await victim()
        await asyncio.to_thread(eventually, lambda: not monitor._watched)
        return weakref.ref(asyncio.get_running_loop())

    with capture():
        loop = run(main())
    assert eventually(lambda: gc.collect() >= 0 and loop() is None, 5)


def test_no_thread_starts_while_tracing_is_off():
    program = """
import asyncio, threading, tailgate
tailgate.init(enabled=False)
asyncio.run(tailgate.action("chat")(asyncio.sleep)(0))
print(threading.active_count())
"""
    assert subprocess.check_output([sys.executable, "-c", program], timeout=60).strip() == b"1"
