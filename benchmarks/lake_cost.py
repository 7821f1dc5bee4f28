"""What a span costs in a lake on S3, beside one node in the same run, and what that projects to.

    python -m benchmarks.lake_cost [flat] [workers] [paced] [limits]

It needs SeaweedFS's `weed` on the PATH, and Linux. The spans are simulated. CPU is that of every
process of Tailgate's, a dashboard with its monitor included; the object store's is shown apart.
"""

import http.client
import itertools
import re
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import cache, partial
from pathlib import Path

import httpx

from benchmarks import measuring, stores
from benchmarks.ingest import deliver, send
from benchmarks.otlp_load import SPANS, Template
from tailgate_cluster.jobs import ingest
from tailgate_cluster.lake import Catalog, Entry, File, Kind, journal, objects
from tailgate_cluster.serving import Follower, updating
from tailgate_cluster.workers import Threads, workers_at
from tailgate_demo.processes import OBJECT_STORE, Processes, free_ports, using
from tests.support.otlp import as_protobuf, otlp_spans
from tests.support.processes import eventually, serving

SENDERS = 24  # each waits for a put, which others share
MILLION = 10**6


@cache
def templates(late=0):
    """So many that no file holds one twice, which would flatter its compression."""
    return [Template(seed, late) for seed in range(650)]


class Cluster:
    def __init__(self, stack, workers, receivers=1):
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "budgets.toml").write_text(stores.BUDGETS)
        self.processes = processes = stack.enter_context(closing(Processes(folder)))
        self.lake, self.scheduler = processes.start_object_store(), processes.start_dask(workers)
        (port,) = free_ports(1)
        self.receivers = processes.start_roles(self.lake, self.scheduler, receivers, [port])
        self.url, self.otlp_http_url = f"http://127.0.0.1:{port}", self.receivers[0]
        stack.enter_context(using(processes.variables))
        for cached in (objects.objects_at, objects._connected):  # the last had other keys
            cached.cache_clear()
        self.catalog = Catalog(self.lake)

    def cpu(self):
        spent = Counter()
        for name, process in self.processes.running.items():
            spent[re.sub(r"-\d+$", "", name)] += measuring.cpu_s(process.pid)
        return spent


class Node:
    def __init__(self, stack):
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "budgets.toml").write_text(stores.BUDGETS)
        self._server = stack.enter_context(serving(folder))
        self.url, self.otlp_http_url = self._server.url, self._server.otlp_http_url

    def cpu(self):
        return Counter(server=measuring.cpu_s(self._server.process.pid))


def stored(system):
    return httpx.get(f"{system.url}/healthz", trust_env=False, timeout=60).json().get("accepted", 0)


@contextmanager
def costing(system, label):
    """Yields a dict, in which the caller puts `spans` and finds `us` afterwards."""
    before, had, began, found = system.cpu(), stored(system), time.monotonic(), {}
    yield found
    eventually(lambda: time.sleep(0.3) or stored(system) == had + found["spans"], 900)
    us = {name: (s - before[name]) / found["spans"] * 1e6 for name, s in system.cpu().items()}
    theirs = us.pop(OBJECT_STORE, None)
    found |= {"us": sum(us.values()), "by_role": us}
    parts = ", ".join(f"{name} {each:.1f}" for name, each in us.items())
    parts += f"; besides, the object store {theirs:.1f}" if theirs else ""
    rate = found["spans"] / (time.monotonic() - began)
    print(f"{label}: {found['us']:.1f} µs a span ({parts}), {rate:,.0f} a second", flush=True)


def flood(system, label, spans):
    with costing(system, label) as found:
        send(system.otlp_http_url, templates(), spans // SPANS, SENDERS)
        found["spans"] = spans // SPANS * SPANS
    return found["us"]


def flat():
    """From 1 to 10 million stored spans, as fast as they are taken."""
    costs = {}
    for name, make in ("One node", Node), ("Lake", partial(Cluster, workers=2)):
        with ExitStack() as stack:
            flood(system := make(stack), f"{name}, warming up", MILLION)
            costs[name] = flood(system, f"{name}, 1M stored", 2 * MILLION)
            if name == "Lake":
                flood(system, "Lake, filling", 7 * MILLION)
                full = flood(system, "Lake, 10M stored", 2 * MILLION)
                files = (snapshot := system.catalog.latest()).files
                spans = snapshot.groups["spans"].sum()
                sizes = dict(files.select("table", "bytes").group_by("table").sum().rows())
                shares = ", ".join(f"{table} {n / spans:.1f}" for table, n in sorted(sizes.items()))
                print(f"{snapshot.bytes / spans:.1f} bytes a span in {len(files)} files: {shares}")
                print(f"10M against 1M: {full / costs[name]:.2f} times the CPU")
    print(f"The lake against one node: {costs['Lake'] / costs['One node']:.2f} times the CPU")


def workers():
    costs = []
    for count in (1, 4):
        with ExitStack() as stack:
            flood(cluster := Cluster(stack, count), "Warming up", MILLION)
            costs.append(flood(cluster, f"{count} workers", 2 * MILLION))
    print(f"Four workers against one: {costs[1] / costs[0]:.2f} times the CPU")


def paced(rate=10_000, seconds=60, late=15):
    """The roots of 30% of the traces come 5 s after their other spans."""
    costs = {}
    for name, make in ("One node", Node), ("Lake", partial(Cluster, workers=2)):
        with ExitStack() as stack:
            flood(system := make(stack), f"{name}, warming up", MILLION // 4)
            with costing(system, f"{name}, paced") as found, _probing(system) as waits:
                found["spans"] = _send_paced(system.otlp_http_url, templates(late), rate, seconds)
                waits["stop"].set()
                waits["thread"].join()
                found["spans"] += 2 * len(waits["s"])
            costs[name], each = found["us"], waits["s"]
            print(f"Queryable after {statistics.median(each):.1f} s; at most {max(each):.1f} s")
    print(f"The lake against one node: {costs['Lake'] / costs['One node']:.2f} times the CPU")


def _send_paced(url, bodies, rate, seconds):
    count, held, local = rate * seconds // SPANS, deque(), threading.local()

    def post(body):
        local.to = getattr(local, "to", None) or http.client.HTTPConnection(url[7:], timeout=60)
        try:
            deliver(local.to, body)
        except OSError:  # it was idle for too long
            local.to.close()
            deliver(local.to, body)

    with ThreadPoolExecutor(SENDERS) as pool:
        began, sent = time.monotonic(), []
        for number, template in zip(range(count), itertools.cycle(bodies)):
            time.sleep(max(began + number * SPANS / rate - time.monotonic(), 0))
            sent.append(pool.submit(post, (body := template.body())[: template.cut]))
            held.append(body[template.cut :])
            if len(held) > 5 * rate / SPANS:
                sent.append(pool.submit(post, held.popleft()))
        sent += [pool.submit(post, body) for body in held]
    for each in sent:
        each.result()
    return count * SPANS


@contextmanager
def _probing(system):
    """From sending a request's spans until a query finds it. The queries do not wait for it."""
    found = {"s": [], "stop": threading.Event()}

    def probe():
        with httpx.Client(trust_env=False, timeout=60) as client:
            while not found["stop"].wait(1.3):
                action, began = f"probe {len(found['s'])}", time.monotonic()
                client.post(
                    f"{system.otlp_http_url}/v1/traces",
                    content=as_protobuf(otlp_spans([10], hours_ago=0, action=action)),
                    headers={"Content-Type": "application/x-protobuf"},
                ).raise_for_status()
                query = {"sql": f"SELECT 1 FROM requests WHERE action = '{action}'"}
                while not client.post(f"{system.url}/api/query", json=query).json():
                    time.sleep(0.5)
                found["s"].append(time.monotonic() - began)

    found["thread"] = threading.Thread(target=probe)
    found["thread"].start()
    yield found


def limits():
    """Times the parts that only one process does, and projects from them."""
    with ExitStack() as stack:
        flood(cluster := Cluster(stack, 2), "Warming up", MILLION // 2)
        with costing(cluster, "Lake") as cost:
            send(cluster.otlp_http_url, templates(), 2 * MILLION // SPANS, SENDERS)
            cost["spans"] = 2 * MILLION // SPANS * SPANS
        for name in ("attribute", "dashboard-1"):
            cluster.processes.running[name].terminate()
            cluster.processes.running[name].wait()
        eventually(lambda: not journal.waiting(cluster.catalog.objects))
        serving_us, serving_bytes = _following(cluster)
        task_s, commit_s = _scheduling(cluster), _committing(cluster)
    print("A projection. Each of the last three columns is the busy share of one core.")
    print(
        "spans a second | receivers | workers | scheduler | commits | serving store | its GB a day"
    )
    for rate in (10_000, 50_000, 100_000, 250_000, 500_000, MILLION):
        parts = max(4 * rate / ingest.SPANS_PER_TASK, 1)  # of a round of 4 s
        groups = rate * 14 * 86_400 / 300_000  # that the usual retention keeps
        cores = (rate * cost["by_role"][role] / 1e6 for role in ("receiver", "worker"))
        shares = (
            (parts**2 + 3 * parts) * task_s / 4,
            commit_s(groups) / 4,
            rate * serving_us / 1e6,
        )
        cells = [*(f"{n:.1f}" for n in cores), *(f"{share:.0%}" for share in shares)]
        print(f"{rate:,} | {' | '.join(cells)} | {rate * 86_400 * serving_bytes / 1e9:.1f}")


def _following(cluster):
    spans, found = cluster.catalog.latest().groups["spans"].sum(), []
    for updating.MOST_HELD in (MILLION, 0):
        cluster.processes.variables["TAILGATE_CACHE"] += "-"
        with (
            using(cluster.processes.variables),
            closing(Follower(cluster.catalog, Threads())) as own,
        ):
            began = time.process_time()
            own.catch_up()
            own.store.execute("CHECKPOINT")
            found.append(
                ((time.process_time() - began) / spans * 1e6, own.store.path.stat().st_size)
            )
    print(f"Following: {found[0][0]:.2f} µs a span; {found[1][1] / spans:.1f} bytes a span kept")
    return found[0][0], found[1][1] / spans


def _scheduling(cluster, tasks=3000):
    with closing(workers_at(cluster.scheduler)) as dask:
        dask.gather([dask.submit(int)])
        before, own = cluster.cpu()["scheduler"], time.process_time()
        dask.gather([dask.submit(int) for _ in range(tasks)])
        each = max(cluster.cpu()["scheduler"] - before, time.process_time() - own) / tasks
    print(f"Scheduling: {each * 1e3:.2f} ms a task, in the scheduler or its client")
    return each


def _committing(cluster):
    """A commit writes the whole catalog, so it takes longer as the lake grows."""
    catalog, times = cluster.catalog, {}
    for groups in (1000, 100_000):
        was = catalog.latest()
        files = [File(table, "", 1, 1) for table in ("spans", "phases", "requests", "resources")]
        added = [Entry(Kind.GROUP, (), n, n) for n in range(groups - len(was.groups))]
        added = [
            each.changed(
                {f.table: File(f.table, f"{n}{each.name}", 1, 1) for n, f in enumerate(files)}
            )
            for each in added
        ]
        assert catalog.commit(was, was.state, [], added)
        taken = []
        for _ in range(5):
            began, was = time.monotonic(), catalog.latest()
            assert catalog.commit(was, was.state, [], [])
            Catalog(cluster.lake).latest().groups  # noqa: B018  (as each worker then does)
            taken.append(time.monotonic() - began)
        times[groups] = statistics.median(taken)
        print(f"Committing and reading a catalog of {groups:,} groups: {times[groups]:.2f} s")
    each = (times[100_000] - times[1000]) / 99_000
    return lambda groups: times[1000] + each * groups


if __name__ == "__main__":
    for name in sys.argv[1:] or ("flat", "workers", "paced", "limits"):
        {"flat": flat, "workers": workers, "paced": paced, "limits": limits}[name]()
