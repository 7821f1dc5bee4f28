"""Commands that decide whether a change may ship."""

from typing import Annotated

import typer
from typer import Argument

from tailgate_cli.gate.options import Gating
from tailgate_cli.options import Reading


def check(reading: Reading, gating: Gating) -> None:
    """The gate. Exits 0 on a pass, 1 on a breach or a regression, and 3 if it cannot tell yet."""
    from tailgate_cli.gate.checking import check_options, run_gate

    check_options(reading, gating)
    raise typer.Exit(run_gate(reading, gating))


def run(
    reading: Reading,
    command: Annotated[list[str], Argument(help="After `--`: a program and its arguments.")],
    gating: Gating,
) -> None:
    """Run a command against a throwaway collector, then check its requests. --db keeps them."""
    from tailgate_cli.gate.running import run_gated

    raise typer.Exit(run_gated(command, reading, gating))
