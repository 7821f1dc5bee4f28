from pathlib import Path
from typing import Annotated

from typer import Option

from tailgate_budgets import Budgets, TailgateError, load
from tailgate_cli.options import Reading, reads_store
from tailgate_cli.output.terminal import deliver, say, warn


@reads_store
def init(
    reading: Reading,
    force: Annotated[bool, Option("--force", help="Replace an existing budgets file.")] = False,
    stdout: Annotated[bool, Option("--print", help="Print it, and write no file.")] = False,
) -> None:
    """Propose a budgets file from observed traffic, with 20% headroom."""
    from tailgate_analysis import connect
    from tailgate_analysis.selection import Traffic
    from tailgate_analysis.text import counted
    from tailgate_analysis.verdicts import proposal_text, propose

    path = reading.budgets or Path("budgets.toml")
    if path.exists() and not (force or stdout):
        raise TailgateError(
            f"{path} exists; see a proposal with --print, or replace it with --force"
        )
    connection = connect(reading.db, url=reading.url, budgets=_existing(path))
    traffic = Traffic(connection.source, reading.selection())
    lines = propose(traffic)
    warn(*traffic.scope.notes)
    if path.exists() and not stdout:
        deliver(path.read_bytes(), backup := path.with_name(path.name + ".bak"))
        warn(f"The earlier file is kept as {backup}; copy over any rules or alerts that it has.")
    deliver(proposal_text(traffic, lines), None if stdout else path)
    if not stdout:
        actions = counted(len({line.action for line in lines}), "action")
        say(f"Wrote {path}: {counted(len(lines), 'budget')} for {actions}.")
        say(f"Window: {traffic.scope.describe()}")
        say("Edit the ceilings, then run `tailgate report`.")


def _existing(path: Path) -> Budgets:
    """Its window and environment carry over, unless it cannot be read."""
    try:
        return load(path)
    except TailgateError:
        return Budgets()
