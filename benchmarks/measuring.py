"""Runs this Tailgate or an earlier one, and reads what it used from /proc. Linux only."""

import os
import re
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tests.support.processes import COMMAND, environment


def add_release_option(parser):
    parser.add_argument(
        "--release", type=Path, help="a checkout of an earlier commit, installed in its own .venv"
    )


def programs(options):
    earlier = {"release": [options.release / ".venv/bin/tailgate"]} if options.release else {}
    return {"this": COMMAND} | earlier


@dataclass
class Use:
    seconds: float = 0
    cpu_s: float = 0
    peak_mb: float = 0
    written_mb: float = 0
    failure: str | None = None

    def __str__(self):
        figures = f"{self.seconds:.2f} s, {self.cpu_s:.2f} s of CPU, {self.peak_mb:,.0f} MB"
        return f"{figures}; FAILED: {self.failure}" if self.failure else figures


def run(program, folder, *arguments, limit_s=230):
    """What one command uses. Exit codes 1 and 3 are a gate's answers."""
    with tempfile.TemporaryFile() as errors:
        began = time.perf_counter()
        process = subprocess.Popen(
            [*program, *arguments],
            cwd=folder,
            env=environment(),
            stdout=subprocess.DEVNULL,
            stderr=errors,
        )
        (timer := threading.Timer(limit_s, process.kill)).start()
        with watching(process.pid) as watched:
            _, status, usage = os.wait4(process.pid, 0)
        timer.cancel()
        process.returncode = os.waitstatus_to_exitcode(status)
        errors.seek(0)
        said = errors.read().decode().strip().rpartition("\n")[2] or "no answer in time"
    failure = None if process.returncode in (0, 1, 3) else said
    cpu_s = usage.ru_utime + usage.ru_stime
    return Use(time.perf_counter() - began, cpu_s, watched.peak_mb, failure=failure)


@contextmanager
def watching(pid):
    """What a process and its children use meanwhile. The peak is that of their summed memory."""
    use, ended, before, began = Use(), threading.Event(), _totals(pid), time.perf_counter()

    def sample():
        while True:
            resident = sum(_figure(each, "status", "VmRSS") for each in _family(pid))
            use.peak_mb = max(use.peak_mb, resident / 1024)
            if ended.wait(0.05):
                return

    (thread := threading.Thread(target=sample)).start()
    try:
        yield use
    finally:
        ended.set()
        thread.join()
        use.seconds = time.perf_counter() - began
        use.cpu_s, use.written_mb = (b - a for a, b in zip(before, _totals(pid), strict=True))


def cpu_s(pid):
    return _totals(pid)[0]


def _family(pid):
    found = [pid]
    with suppress(OSError):
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            with suppress(OSError):
                found += children.read_text().split()
    return found


def _figure(pid, file, name):
    with suppress(OSError, TypeError):
        return int(re.search(rf"{name}:\s+(\d+)", Path(f"/proc/{pid}/{file}").read_text())[1])
    return 0


def _totals(pid):
    ticks = 0
    for each in _family(pid):
        with suppress(OSError):
            fields = Path(f"/proc/{each}/stat").read_text().rpartition(")")[2].split()
            ticks += sum(map(int, fields[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK"), _figure(pid, "io", "wchar") / 1e6
