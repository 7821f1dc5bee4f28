import asyncio
import json
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import tailgate
from tailgate import attributes as names


async def test_only_the_wait_is_timed_and_the_depth_is_who_waits_ahead(spans, clock):
    slot, go = asyncio.Semaphore(1), asyncio.Event()

    async def work():
        async with tailgate.queued(slot):
            await go.wait()
            clock.advance(100)

    tasks = [asyncio.create_task(work()) for _ in range(4)]
    await asyncio.sleep(0)
    go.set()
    await asyncio.gather(*tasks)
    waits = [(span.duration_ms, span.attributes[names.QUEUE_DEPTH]) for span in spans]
    assert waits == [(0, 0), (100, 0), (200, 1), (300, 2)]


async def test_a_cancelled_wait_takes_no_slot_and_leaves_the_queue(spans):
    lock = asyncio.Lock()
    async with lock:
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.01), tailgate.queued(lock):
                pass
    async with tailgate.queued(lock):
        pass
    assert [span.status for span in spans] == ["cancelled", "ok"]
    assert spans[1].attributes[names.QUEUE_DEPTH] == 0


def test_a_thread_lock_is_held_and_released(spans):
    lock = threading.Lock()
    with pytest.raises(KeyError), tailgate.queued(lock, "gpu", budget="5ms"):
        assert lock.locked()
        raise KeyError
    assert not lock.locked()
    assert (spans.one("gpu").status, spans[0].attributes[names.BUDGET]) == ("ok", "budget=5")


def test_steps_in_a_thread_pool_keep_their_parent(spans):
    together = threading.Barrier(3)

    @tailgate.step
    def search(shard):
        together.wait(20)
        return shard

    with ThreadPoolExecutor(3) as pool, tailgate.action("request"):
        assert list(pool.map(tailgate.carry(search), range(3))) == [0, 1, 2]
    assert [span.parent_span_id for span in spans[:3]] == [spans.one("request").span_id] * 3


def test_the_wait_for_a_pools_thread_can_be_recorded(spans, clock):
    free = threading.Event()
    with ThreadPoolExecutor(1) as pool, tailgate.action("request"):
        pool.submit(free.wait, 20)
        job = pool.submit(tailgate.carry(int, queue="queue"))
        clock.advance(70)
        free.set()
        job.result()
    assert (spans.one("queue").duration_ms, spans.parent("queue").name) == (70, "request")


@pytest.mark.parametrize(
    "send",
    [
        lambda ticket: ticket,
        lambda ticket: json.loads(json.dumps(ticket)),
        lambda ticket: pickle.loads(pickle.dumps(ticket)),
        str.encode,
    ],
)
def test_a_ticket_carries_the_wait_and_the_parent_across_a_job_queue(
    spans, clock, monkeypatch, send
):
    monkeypatch.setattr("tailgate._core.queues.time_ns", clock)
    with tailgate.action("request"):
        ticket = send(tailgate.ticket(depth=4))
    clock.advance(250)
    with tailgate.queued(ticket), tailgate.step("job"):
        pass
    with tailgate.step("unrelated"):
        pass
    wait = spans.one("queue")
    assert (wait.duration_ms, wait.attributes[names.QUEUE_DEPTH]) == (250, 4)
    assert spans.parent("queue") == spans.parent("job") == spans.one("request")
    assert spans.one("unrelated").parent_span_id is None


@pytest.mark.parametrize("ticket", [None, "", "garbage"])
def test_a_job_without_a_good_ticket_still_runs(spans, ticket):
    with tailgate.queued(ticket), tailgate.step("job"):
        pass
    assert spans.names() == ["job"]
