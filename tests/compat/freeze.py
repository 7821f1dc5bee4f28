"""Writes `frozen/`. From the repository's root: RELEASE_PYTHON -m tests.compat.freeze"""

import json
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import httpx
import pytest

import tailgate_analysis
from tests.compat import harness
from tests.compat import simulated_traffic as traffic
from tests.compat.harness import CHAT_TRACE, FROZEN, PROGRAMS, eventually, serving, tailgate

RELEASE = "06e53e2"

# The release's command with two clocks set, so that the files serve on any date. Load runs lie
# in the past, and alerts in the future, because a message is dropped once it is a day old.
WITH_SET_CLOCKS = f"""
import datetime, time
from tailgate_analysis.alerting import look
from tailgate_cli.load import log
from tailgate_cli.main import main

class Future(datetime.datetime):
    @classmethod
    def now(cls, zone):
        return datetime.datetime(2200, 1, 1, tzinfo=zone)

look.datetime = Future
shift_ns = time.time_ns() - {traffic.START_S - 3600} * 10**9
log.time_ns = lambda: time.time_ns() - shift_ns
main()
"""
PROGRAM = (sys.executable, "-c", WITH_SET_CLOCKS)


def send(server, export):
    httpx.post(f"{server.http}/v1/traces", json=export, trust_env=False).raise_for_status()


def write_traffic_and_alert(folder):
    """The destination's variable is unset, so its message stays in the store."""
    budgets = (folder / "budgets.toml").read_text().replace('"24h"', '"3650d"')
    (folder / "long.toml").write_text(budgets)
    with serving(folder, "serve --no-dashboard --budgets long.toml", PROGRAM) as server:
        send(server, traffic.release("v1", 0, search_ms=60))
        send(server, traffic.release("v2", 1, search_ms=400))
        late = traffic.span(1, 9, "tailgate.late_score", 60_000, 0, {"tailgate.score.judge": 0.25})
        send(server, traffic.export("v1", [late]))
        waiting = 'tailgate_alert_messages_waiting{destination="hook"} 1.0'
        eventually(lambda: waiting in httpx.get(f"{server.url}/metrics", trust_env=False).text)
    scores = f"trace_id,name,value\n{CHAT_TRACE},thumbs,1\n"
    tailgate(folder, "import-scores -", stdin=scores)


def write_load_runs(folder):
    line = (
        "load simulated_app:answer --action simulated_job --name simulated --sweep 20,40 "
        "--requests 40 --warm-up 100ms --max-lag 10s"
    )
    label = {"OTEL_RESOURCE_ATTRIBUTES": "tailgate.simulated=true", "TAILGATE_RELEASE": "v1"}
    done = harness.execute(folder, *PROGRAM, *line.split(), **label)
    assert done.returncode == 0, done.stderr


def write_journal(folder):
    """Kills a server between its reply and its next commit."""
    spans = [span for n in range(5) for span in traffic.search(9000 + n, 7_200_000 + n * 1000)]
    with serving(folder, "serve --no-dashboard --budgets long.toml", PROGRAM) as server:
        send(server, traffic.export("v2", spans))
        server.process.kill()
    store = tailgate_analysis.connect(folder / "tailgate.duckdb")
    assert store.sql(f"FROM trace('{9000:032x}')").is_empty(), "killed too late; run this again"


def without_owner(member):
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return member


def write_files(folder):
    shutil.copytree(PROGRAMS, folder, dirs_exist_ok=True)
    write_traffic_and_alert(folder)
    write_load_runs(folder)
    tailgate(folder, "check --release v1 --save-baseline baseline.parquet")
    tailgate(folder, "export export.parquet")
    tailgate(folder, "backup backup.duckdb")
    write_journal(folder)
    with tarfile.open(FROZEN / "files.tar.xz", "w:xz") as archive:
        for pattern in ("*.duckdb", "*.wal", "*.journal", "*.parquet"):
            for path in sorted(folder.glob(pattern)):
                archive.add(path, path.name, filter=without_owner)


def record_results():
    harness.recording = {}
    here = str(FROZEN.parent)
    assert pytest.main([here, "--confcutdir", here, "-q"]) == 0
    for topic, results in harness.recording.items():
        lines = (f"{json.dumps(name)}: {json.dumps(result)}" for name, result in results.items())
        (FROZEN / f"{topic}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    source = Path(tailgate_analysis.__file__).parent
    if not harness.execute(source, "git", "rev-parse", "HEAD").stdout.startswith(RELEASE):
        sys.exit(f"Run this with the Python of a checkout of {RELEASE}.")
    if not (FROZEN / "files.tar.xz").exists():
        with tempfile.TemporaryDirectory() as scratch:
            write_files(Path(scratch))
    record_results()
