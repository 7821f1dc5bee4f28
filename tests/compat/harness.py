"""Runs the installed `tailgate`, and compares results with those recorded from the release."""

import json
import math
import os
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

FROZEN = Path(__file__).parent / "frozen"
PROGRAMS = Path(__file__).parent / "programs"
TAILGATE = str(Path(sys.executable).with_name("tailgate"))
FREE_PORTS = "--port 0 --otlp-http-port 0 --otlp-grpc-port 0"
CHAT_TRACE = f"{1:032x}"

# Wording is free to change, so these are recorded only as being present.
SENTENCES = {"assumptions", "lever", "note", "notes", "summary", "where"}
BUDGET = re.compile(r"(\S+=\S+ ?)+")  # the value of `tailgate.budget` is no sentence
ANY = "(any)"

recording = None  # freeze.py collects the results here


def environment(**extra):
    ours = ("OTEL_", "TAILGATE_", "PYTEST_", "COMPAT_")
    inherited = {key: value for key, value in os.environ.items() if not key.startswith(ours)}
    return inherited | {"COLUMNS": "200", "PYTHONUTF8": "1"} | extra


def unpack(folder):
    shutil.copytree(PROGRAMS, folder, dirs_exist_ok=True)
    with tarfile.open(FROZEN / "files.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def execute(folder, *command, stdin="", **variables):
    return subprocess.run(
        command,
        cwd=folder,
        env=environment(**variables),
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        timeout=300,
    )


def tailgate(folder, line, code=0, **options):
    """The stdout of a command, which must exit with `code`."""
    done = execute(folder, TAILGATE, *shlex.split(line), **options)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout


def batch(folder, lines):
    """The exit code, stdout and stderr of each command line, all from one process."""
    commands = json.dumps([shlex.split(line) for line in lines])
    done = execute(folder, sys.executable, "-P", PROGRAMS / "batch.py", TAILGATE, commands)
    assert done.returncode == 0, done.stderr + (folder / "batch.err").read_text()
    return dict(zip(lines, json.loads((folder / "batch.json").read_text()), strict=True))


def eventually(probe):
    deadline = time.monotonic() + 180
    while not (value := probe()):
        assert time.monotonic() < deadline, f"still {value!r}"
        time.sleep(0.2)
    return value


@contextmanager
def serving(folder, line, program=(TAILGATE,), **variables):
    log = folder / "server.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            [*program, *shlex.split(f"{line} {FREE_PORTS}")],
            cwd=folder,
            env=environment(**variables),
            stdout=output,
            stderr=subprocess.STDOUT,
        )

    def addresses():
        assert process.poll() is None, log.read_text()
        return re.search(r"Dashboard +(\S+)\nOTLP/HTTP +(\S+)\nOTLP/gRPC +(\S+)\n", log.read_text())

    try:
        url, http, grpc = eventually(addresses).groups()
        yield SimpleNamespace(process=process, folder=folder, url=url, http=http, grpc=grpc)
    finally:
        process.terminate()
        try:
            process.wait(60)
        finally:
            process.kill()


def keys_of(value):
    """`value` without its figures, for results that differ from run to run."""
    if isinstance(value, dict):
        return {key: keys_of(each) for key, each in value.items()}
    return ANY


def table(frame):
    """The column types and the values of a Polars frame."""
    types = {name: str(kind.base_type()) for name, kind in frame.schema.items()}
    known = {name: ANY if kind == "Null" else kind for name, kind in types.items()}
    return {"types": known, "values": frame.to_dict(as_series=False)}


def recorded(topic):
    return json.loads((FROZEN / f"{topic}.json").read_text("utf-8"))


def assert_as_released(topic, name, result):
    """`result` has all that the release's had. Its objects may have further keys."""
    result = json.loads(json.dumps(result, default=str))
    if recording is not None:
        recording.setdefault(topic, {})[name] = without_sentences(result)
        return
    found = list(differences(recorded(topic)[name], result, name))
    assert not found, "\n".join(found[:20])


def without_sentences(value):
    if isinstance(value, dict):
        return {k: ANY if k in SENTENCES else without_sentences(v) for k, v in value.items()}
    if isinstance(value, list):
        return [without_sentences(each) for each in value]
    is_sentence = isinstance(value, str) and value.count(" ") >= 3 and not BUDGET.fullmatch(value)
    return ANY if is_sentence else value


def differences(old, new, path):
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            if key in new:
                yield from differences(value, new[key], f"{path}.{key}")
            else:
                yield f"{path}.{key} is gone"
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, f"{path}[{index}]")
    elif isinstance(old, float) and isinstance(new, int | float):
        if repr(old) != repr(new) and not math.isclose(old, new, rel_tol=1e-6, abs_tol=1e-9):
            yield f"{path} was {old}, and is {new}"
    elif old not in (ANY, new):
        yield f"{path} was {old!r:.200}, and is {new!r:.200}"
