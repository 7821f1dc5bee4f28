"""Builds both wheels, installs each outside the checkout, and uses it there."""

import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
UV = [sys.executable, "-m", "uv", "--quiet"]

USE_SDK = """
import importlib.util, tailgate, tailgate.testing
assert not any(map(importlib.util.find_spec, ["duckdb", "polars", "streamlit", "tailgate_sql"]))
with tailgate.testing.capture() as spans, tailgate.action("ask"), tailgate.step("auth"):
    pass
assert len(spans) == 2
"""


def install(project: Path, folder: Path) -> Path:
    """Return the `bin` folder of a new environment that has only the project's wheel."""
    subprocess.run([*UV, "build", "--wheel", "--out-dir", folder, project], check=True)
    subprocess.run([*UV, "venv", "--python", sys.executable, folder / "venv"], check=True)
    wheel = next(folder.glob("*.whl"))
    subprocess.run([*UV, "pip", "install", "--python", folder / "venv", wheel], check=True)
    return folder / "venv" / "bin"


def check_demo(scripts: Path, folder: Path) -> None:
    command = [scripts / "tailgate", "demo", "--port", "0", "--no-browser"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as demo:
        try:
            url = next(
                found[1] for line in demo.stdout if (found := re.match(r"Dashboard +(\S+)", line))
            )
            assert urllib.request.urlopen(url, timeout=60).status == 200
            live = (
                "SELECT 1 FROM requests WHERE cold_start AND started_at > now() - INTERVAL 2 MINUTE"
            )
            query = [scripts / "tailgate", "sql", live, "--url", url, "--format", "json"]
            deadline = time.monotonic() + 60
            while subprocess.check_output(query, cwd=folder).strip() == b"[]":
                assert time.monotonic() < deadline, "the sample service sent nothing"
        finally:
            demo.terminate()
    assert demo.returncode == 0


with tempfile.TemporaryDirectory() as scratch:
    sdk = install(CHECKOUT / "instrumentation", Path(scratch, "sdk"))
    subprocess.run([sdk / "python", "-c", USE_SDK], cwd=scratch, check=True)
    whole = install(CHECKOUT, Path(scratch, "whole"))
    check_demo(whole, Path(scratch))
    # Removing the SDK's own distribution must leave the full one whole.
    for change in (["install", *Path(scratch, "sdk").glob("*.whl")], ["uninstall", "tailgate-sdk"]):
        subprocess.run([*UV, "pip", *change, "--python", whole / "python"], check=True)
        subprocess.run(
            [whole / "python", "-c", "import tailgate.internal"], cwd=scratch, check=True
        )
print("Both wheels install and run, apart and together.")
