"""Times how long two commands take from start to exit, beside another install of Tailgate.

    python -m benchmarks.startup OTHER/.venv/bin/tailgate [--rounds 15]

The two take turns, each with cached byte code and a one-span store of its own making. The figures
are medians. It exits 1 if the CPU time of either command is over 0.4 times the baseline's.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

COMMANDS = (["--help"], ["sql", "select 1"])
MOST_RATIO = 0.4
ONE_SPAN = (
    '[{"traceId": "1", "id": "1", "name": "a", "timestamp": 1700000000000000, "duration": 1}]'
)


def cpu_of_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def timed(program, arguments, folder):
    """CPU and wall seconds."""
    variables = {
        name: value
        for name, value in os.environ.items()
        if name != "PYTHONDONTWRITEBYTECODE" and not name.startswith("TAILGATE_")
    }
    cpu, wall = cpu_of_children(), time.perf_counter()
    subprocess.run(
        [program, *arguments], cwd=folder, env=variables, check=True, capture_output=True
    )
    return cpu_of_children() - cpu, time.perf_counter() - wall


def compare(sides, arguments, rounds):
    """Prints both clocks, and returns the ratio of CPU times."""
    for program, folder in sides:
        timed(program, arguments, folder)  # writes the byte code
    runs = [[timed(program, arguments, folder) for program, folder in sides] for _ in range(rounds)]
    ratios = []
    for clock, name in enumerate(("CPU", "wall")):
        baseline, ours = (median(run[side][clock] for run in runs) for side in (0, 1))
        ratios.append(ours / baseline)
        print(
            f"{' '.join(arguments):14}{name:6}{baseline:.3f} s to {ours:.3f} s: {ratios[-1]:.2f}x"
        )
    return ratios[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("baseline", type=Path, help="the other install's `tailgate` executable")
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    programs = (options.baseline.absolute(), Path(sys.executable).with_name("tailgate"))
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        sides = list(zip(programs, (first, second), strict=True))
        for program, folder in sides:
            Path(folder, "span.json").write_text(ONE_SPAN)
            timed(program, ["import", "span.json"], folder)
        ratios = [compare(sides, arguments, options.rounds) for arguments in COMMANDS]
    sys.exit(int(max(ratios) > MOST_RATIO))


if __name__ == "__main__":
    main()
