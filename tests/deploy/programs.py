"""Real programs on loopback. A test is skipped where its program is not installed."""

import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.processes import eventually

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
DEPLOY = ROOT / "deploy"


def program(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"needs {names[0]}")


def npm_package(name):
    path = HERE / "node_modules" / name
    return path if path.exists() else pytest.skip("run `make test-deploy`")


def output_of(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def adapted(source, target, changes):
    """A copy of a file in deploy/, with this test's addresses."""
    text = (DEPLOY / source).read_text()
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, str(new))
    target.write_text(text)
    return target


@contextmanager
def listening(port, folder, *command):
    log = folder / f"{Path(command[0]).name}.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            list(map(str, command)), cwd=folder, stdout=output, stderr=output
        )

    def is_up():
        assert process.poll() is None, log.read_text()
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", port))

    try:
        eventually(is_up, 60)
        yield process
    finally:
        process.terminate()
        process.wait(30)
