"""Runs an executable script once for each command line, in one process, to pay for imports once."""

import json
import os
import runpy
import sys
from pathlib import Path

executable, results = sys.argv[1], []
for arguments in json.loads(sys.argv[2]):
    sys.argv = [executable, *arguments]
    with Path("batch.out").open("w") as out, Path("batch.err").open("w") as err:
        os.dup2(out.fileno(), 1)
        os.dup2(err.fileno(), 2)
        try:
            runpy.run_path(executable, run_name="__main__")
            code = 0
        except SystemExit as stop:
            code = stop.code or 0
        sys.stdout.flush()
        sys.stderr.flush()
    results.append([code, *(Path(f"batch.{end}").read_text("utf-8") for end in ("out", "err"))])
Path("batch.json").write_text(json.dumps(results))
