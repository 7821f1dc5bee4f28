"""Runs users' SQL in other processes, under hard limits, so that it cannot take a server down."""

import os
import pickle
import queue
import shutil
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import duckdb
import pyarrow as pa

from tailgate_sql.query import sandbox
from tailgate_sql.query.client import OpenClient
from tailgate_sql.query.sandbox import Query, QueryError
from tailgate_sql.query.scans import Scans
from tailgate_sql.query.watch import OUT_OF_MEMORY
from tailgate_sql.query.worker import GRACE_S, Channel

WORKERS = 2

_IDLE_S = 60  # after which a worker gives its memory back by ending
_START_S = 60
_SECRETS = ("AWS_", "DASK_")
_BROKEN = (EOFError, OSError, ValueError, pickle.UnpicklingError)


class _Worker:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._process: subprocess.Popen[bytes] | None = None
        self._timer = threading.Timer(0, self.kill)
        self._lock = threading.RLock()

    def connect(self) -> Channel:
        with self._lock:
            self._timer.cancel()
            self._timer = threading.Timer(0, self.kill)
        if self._process is None or self._process.poll() is not None:
            self.end()
            self._process = process = subprocess.Popen(
                [sys.executable, "-P", "-m", "tailgate_sql.query.worker", self._folder],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env={k: v for k, v in os.environ.items() if not k.startswith(_SECRETS)}
                | {"ARROW_DEFAULT_MEMORY_POOL": "system", "OPENBLAS_NUM_THREADS": "1"},
                start_new_session=True,  # Ctrl-C is the server's to handle
            )
            assert process.stdout and process.stdin
            self._channel = Channel(process.stdout, process.stdin)
            self.kill_in(_START_S)
            self._channel.receive()
        return self._channel

    def kill_in(self, seconds: float) -> None:
        def kill_if_still_due() -> None:
            with self._lock:
                if self._timer is timer:
                    self.kill()

        with self._lock:
            self._timer.cancel()
            self._timer = timer = threading.Timer(seconds, kill_if_still_due)
            timer.daemon = True
            timer.start()

    def kill(self) -> None:
        if process := self._process:
            process.kill()
            process.wait()

    def end(self) -> None:
        self._timer.cancel()
        self.kill()
        process, self._process = self._process, None
        for pipe in (process.stdin, process.stdout) if process else ():
            with suppress(OSError):
                assert pipe
                pipe.close()
        shutil.rmtree(self._folder, ignore_errors=True)


class IsolatingClient:
    """Only Tailgate's own queries run in this process."""

    def __init__(self, inner: OpenClient, store: Path) -> None:
        self._inner = inner
        self._workers = [_Worker(Path(f"{store.resolve()}.query-{n}")) for n in range(WORKERS)]
        self._free: queue.LifoQueue[_Worker] = queue.LifoQueue()
        for worker in self._workers:
            self._free.put(worker)
        self._schemas: dict[str, pa.Schema] = {}

    def close(self) -> None:
        for worker in self._workers:
            worker.end()

    def run(self, query: Query) -> pa.Table:
        if query.is_own:
            return self._inner.run(query)
        try:
            worker = self._free.get(timeout=sandbox.patience_for(query))
        except queue.Empty:
            raise QueryError(sandbox.BUSY) from None
        deadline = float("inf")
        try:
            channel = worker.connect()
            deadline = time.monotonic() + query.seconds
            worker.kill_in(sandbox.patience_for(query) + GRACE_S)
            outcome, result = self._serve(channel, worker, query)
        except (duckdb.Error, pa.ArrowException, *_BROKEN) as error:
            worker.end()
            raise QueryError(_why_ended(error, query, deadline)) from error
        except BaseException:
            worker.end()
            raise
        else:
            worker.kill_in(_IDLE_S)
            if outcome == "failed" and result == OUT_OF_MEMORY:
                worker.end()  # what it took may not all have been given back
        finally:
            self._free.put(worker)
        if outcome == "failed":
            raise QueryError(result)
        return result

    def _serve(self, channel: Channel, worker: _Worker, query: Query) -> tuple[str, pa.Table]:
        with self._inner.cursor(worker.kill) as cursor:
            scans = Scans(cursor, query, self._inner.attach)
            try:
                channel.send(query, scans.tables(self._schemas))
                while True:
                    kind, *details = channel.receive()
                    if kind == "scan":
                        scans.begin(*details)
                    elif kind == "next":
                        channel.send(scans.next())
                    else:
                        return kind, details[0]
            finally:
                scans.close()


def _why_ended(error: Exception, query: Query, deadline: float) -> str:
    if time.monotonic() >= deadline:
        return sandbox.out_of_time(query)
    if isinstance(error, EOFError | BrokenPipeError | pickle.UnpicklingError):
        return f"the query's process ended, most likely because {OUT_OF_MEMORY}"
    return sandbox.explain(error, query)
