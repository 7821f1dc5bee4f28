"""The command: its environment, and what becomes of it at Ctrl-C or SIGTERM."""

import os
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tailgate.attributes import UNSAMPLED
from tailgate_budgets import TailgateError

_STDERR = 2
_GRACE_S = 10
_OVERRIDDEN = (
    "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
    "OTEL_SDK_DISABLED",
    "TAILGATE_DISABLED",
    "OTEL_TRACES_SAMPLER",
    "OTEL_TRACES_SAMPLER_ARG",
    *(
        f"OTEL_EXPORTER_OTLP_{scope}{setting}"
        for scope in ("", "TRACES_")
        for setting in ("HEADERS", "CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY", "INSECURE")
    ),
)


def environment(endpoint: str, budgets: Path | None) -> dict[str, str]:
    """Ours, less what would send spans elsewhere, sample them or switch them off."""
    variables = {name: value for name, value in os.environ.items() if name not in _OVERRIDDEN}
    variables |= dict.fromkeys(("TAILGATE_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT"), endpoint)
    if "otlp" not in variables.get("OTEL_TRACES_EXPORTER", ""):
        variables["OTEL_TRACES_EXPORTER"] = "otlp"
    labels = variables.get("OTEL_RESOURCE_ATTRIBUTES"), f"{UNSAMPLED}=true"
    variables["OTEL_RESOURCE_ATTRIBUTES"] = ",".join(filter(None, labels))
    direct = variables.get("no_proxy") or variables.get("NO_PROXY")
    if direct != "*":
        direct = ",".join(filter(None, (direct, "127.0.0.1")))
    variables |= dict.fromkeys(("no_proxy", "NO_PROXY"), direct or "")
    return variables | ({"TAILGATE_BUDGETS": str(budgets)} if budgets else {})


class Interrupted(BaseException):
    def __init__(self, number: int) -> None:
        self.signal = signal.Signals(number)


class Interruption:
    """Turns Ctrl-C and SIGTERM into `Interrupted`, so that all is cleaned up."""

    _held: list[int] | None = None

    def handle(self, number: int) -> None:
        if self._held is None:
            raise Interrupted(number)
        self._held.append(number)

    @contextmanager
    def _deferred(self) -> Iterator[None]:
        held: list[int] = []
        self._held = held
        try:
            yield
        finally:
            self._held = None
            if held:
                raise Interrupted(held[0])

    def run(self, command: list[str], variables: dict[str, str], *, to_stderr: bool) -> str | None:
        """None if the command succeeds, and else how it failed."""
        process = None
        try:
            with self._deferred():  # raised inside Popen, it would leave the command running
                process = _start(command, variables, to_stderr)
            code = process.wait()
        except Interrupted as interrupted:
            if process:
                _stop(process, interrupted.signal)
            raise
        ending = f"exited with code {code}" if code > 0 else f"was ended by signal {-code}"
        return f"the command {command[0]} {ending}, so no budget was judged" if code else None


def _start(
    command: list[str], variables: dict[str, str], to_stderr: bool
) -> "subprocess.Popen[bytes]":
    try:
        return subprocess.Popen(command, env=variables, stdout=_STDERR if to_stderr else None)
    except OSError as error:
        raise TailgateError(
            f"cannot run {command[0]!r}: {error.strerror}; give a program and its arguments "
            "after `--`, as separate words"
        ) from None


def _stop(process: "subprocess.Popen[bytes]", number: signal.Signals) -> None:
    """A second signal ends the grace period."""
    with suppress(subprocess.TimeoutExpired, Interrupted):
        if number != signal.SIGINT or not _has_terminal():  # a terminal tells the command itself
            process.send_signal(number)
        process.wait(_GRACE_S)
    process.kill()
    process.wait()


def _has_terminal() -> bool:
    for stream in range(3):
        with suppress(OSError, AttributeError):
            return os.tcgetpgrp(stream) == os.getpgrp()
    return False
