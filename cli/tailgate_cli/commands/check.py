import typer

from tailgate_cli.gate.options import Gating, gates
from tailgate_cli.options import Reading, reads_store


@reads_store
@gates
def check(reading: Reading, gating: Gating) -> None:
    """The gate. Exits 0 on a pass, 1 on a breach or a regression, and 3 if it cannot tell yet."""
    from tailgate_cli.gate.checking import check_options, run_gate

    check_options(reading, gating)
    raise typer.Exit(run_gate(reading, gating))
