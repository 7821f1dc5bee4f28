"""Collects what a command sends, and then checks it."""

import tempfile
import time
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from tailgate_analysis.gate import Gate
from tailgate_budgets import BudgetsFile, TailgateError
from tailgate_cli.gate import child
from tailgate_cli.gate.checking import check_options, run_gate
from tailgate_cli.gate.options import Gating
from tailgate_cli.gate.report import Report, publish
from tailgate_cli.options import Reading
from tailgate_cli.output.terminal import say_error
from tailgate_server.one_port import one_port
from tailgate_server.process import on_stop_signals
from tailgate_server.running import Server, Settings, running
from tailgate_sql.files import location

_QUIET_S = 0.3
_MOST_LINGER_S = 5
_MOST_SETTLE_S = 600
_NO_SPANS = (
    "the command sent no spans; instrument it, and let it take its endpoint from the environment"
)


def run_gated(command: list[str], reading: Reading, gating: Gating) -> int:
    if reading.url:
        raise TailgateError("`run` has a collector of its own; drop --url, or use `check`")
    check_options(reading, gating)
    budgets = BudgetsFile(reading.budgets)
    interruption = child.Interruption()
    try:
        with (
            on_stop_signals(interruption.handle),
            tempfile.TemporaryDirectory(prefix="tailgate-") as folder,
        ):
            store = location(reading.db or Path(folder, "tailgate.duckdb"))
            # A store that is kept has earlier runs, which must not speak for this one.
            is_new = isinstance(store, Path) and not store.exists()
            began = "all" if is_new else datetime.now(UTC).isoformat()
            with running(Settings(store, budgets, dashboard=False, monitor=False)) as server:
                before = _received(server)
                with one_port(server) as endpoint:
                    variables = child.environment(endpoint, reading.budgets and budgets.path)
                    is_document = gating.format != "table" and gating.output is None
                    failure = interruption.run(command, variables, to_stderr=is_document)
                    spans = _wait_for_spans(server) - before
            reading = replace(reading, db=store, since=reading.since or began)
            if not failure and spans:
                return run_gate(reading, gating)
            gate = Gate(failure=failure) if failure else Gate(obstacle=_NO_SPANS)
            traffic = replace(reading, release=None).traffic()
            publish(Report(gate, traffic, was_judged=False), gating)
            return gate.outcome
    except child.Interrupted as interrupted:
        say_error(f"stopped by {interrupted.signal.name}, so the gate gave no answer")
        return 128 + interrupted.signal


def _wait_for_spans(server: Server) -> int:
    """Until no more arrive, since the command's own children may still be flushing."""
    deadline = time.monotonic() + _MOST_LINGER_S
    earlier, count = -1, _received(server)
    while count > earlier and time.monotonic() < deadline:
        time.sleep(_QUIET_S)
        earlier, count = count, _received(server)
    return count


def _received(server: Server) -> int:
    assert server.connection
    server.ingest.settle(_MOST_SETTLE_S)
    return server.connection.source.reader.spans_received()
