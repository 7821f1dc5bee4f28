"""A user's tests. pytest runs this file in a folder of its own."""

import asyncio
import time

import pytest

import tailgate


def work(action, times=1, **budgets):
    for _ in range(times):
        with tailgate.action(action, **budgets), tailgate.step("think"):
            time.sleep(0.002)
            tailgate.first_token()


def test_budget_from_the_file(tailgate_budget):
    work("simulated_job", 20)
    tailgate_budget("simulated_job")


def test_budget_from_code(tailgate_budget):
    work("ask", 80, p95="30s")
    tailgate_budget("ask")


def test_ceilings_in_the_call(tailgate_budget):
    work("ask")
    tailgate_budget("ask", max="30s", ttft="30s", steps={"think": "30s"})
    with pytest.raises(AssertionError, match="think"):
        tailgate_budget("ask", max="1ms")
    with pytest.raises(AssertionError, match="think"):
        tailgate_budget("ask", max="30s", steps={"think": "1ms"})


def test_unclear_fails_unless_allowed(tailgate_budget):
    work("ask", 3)
    with pytest.raises(AssertionError):
        tailgate_budget("ask", p95="30s")
    tailgate_budget("ask", p95="30s", allow_unclear=True)


def test_no_request_fails(tailgate_budget):
    with pytest.raises(AssertionError, match="ask"):
        tailgate_budget("ask", max="30s")


def test_async_requests(tailgate_budget):
    @tailgate.action("ask")
    async def ask():
        await asyncio.sleep(0)

    asyncio.run(ask())
    tailgate_budget("ask", max="30s")
