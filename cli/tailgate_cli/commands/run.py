from typing import Annotated

import typer
from typer import Argument

from tailgate_cli.gate.options import Gating, gates
from tailgate_cli.options import Reading, reads_store


@reads_store
@gates
def run(
    reading: Reading,
    gating: Gating,
    command: Annotated[list[str], Argument(help="After `--`: a program and its arguments.")],
) -> None:
    """Run a command against a throwaway collector, then check its requests. --db keeps them."""
    from tailgate_cli.gate.running import run_gated

    raise typer.Exit(run_gated(command, reading, gating))
