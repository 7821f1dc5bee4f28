"""Run the demo on a throwaway cluster on loopback, and restart any of its processes that ends.

python -m tailgate_demo.cluster
"""

import argparse
import shlex
import sys
import tempfile
import threading
from contextlib import closing
from pathlib import Path

from tailgate_budgets import TailgateError
from tailgate_demo.processes import Processes, free_ports, using
from tailgate_demo.running import copy_settings, default_port, fill, sample_service
from tailgate_server.http.listeners import LOOPBACK
from tailgate_server.process import on_stop_signals
from tailgate_sql.files import LakeUrl


def _run(processes: Processes, port: int, stop: threading.Event) -> None:
    folder = processes.folder
    print("Starting an object store and Dask, and simulating a day of traffic…", flush=True)
    lake, scheduler = processes.start_object_store(), processes.start_dask(workers=2)
    with using(processes.variables):
        fill(LakeUrl(lake), copy_settings(folder))
    receivers = processes.start_roles(lake, scheduler, 2, [port])
    variables = processes.variables | {"TAILGATE_LAKE": lake}
    exports = (f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())
    (folder / "env").write_text("".join(exports))
    lines = [
        f"Dashboard  http://{LOOPBACK}:{port}",
        *(f"OTLP/HTTP  {url}" for url in receivers),
        f"Processes  {', '.join(f'{name} {each.pid}' for name, each in processes.running.items())}",
        f"Logs       {folder}",
        "All data here is simulated.",
        f"Try: . {folder}/env; tailgate check --budgets {folder}/budgets.toml",
        "Kill any of them, and it is started again. Ctrl-C stops them all and deletes the lake.",
    ]
    with sample_service(receivers[0]):
        print("\n".join(lines), flush=True)
        while not stop.wait(0.5):
            for name in processes.restart_ended():
                print(f"Started {name} again, as {processes.running[name].pid}.", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--port", type=int, help="the dashboard's; 8501 if that is free")
    port, stop = parser.parse_args().port or default_port() or free_ports(1)[0], threading.Event()
    try:
        with (
            on_stop_signals(lambda _: stop.set()),
            tempfile.TemporaryDirectory(prefix="tailgate-cluster-") as folder,
            closing(Processes(Path(folder))) as processes,
        ):
            _run(processes, port, stop)
    except TailgateError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
