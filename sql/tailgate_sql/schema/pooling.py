"""How a store remembers that it has pooled names, and what it says of that."""

from typing import Literal

from tailgate_budgets.values import shorten

Kind = Literal["action", "step"]

MOST_NAMES = 5000
POOLS: dict[Kind, str] = {"action": "(other actions)", "step": "(other steps)"}


def setting_of(kind: Kind) -> str:
    """It holds the commonest shape of the names."""
    return f"pooled {kind}s"


def warning(kind: Kind, shape: str) -> str:
    return (
        f"There are over {MOST_NAMES:,} distinct {kind}s, so further ones are pooled as "
        f"{POOLS[kind]!r}. Most look like {shorten(shape)!r}, where {{id}} is likely an id. Give "
        f"them one {kind} with a rule in the budgets file, and run `tailgate rebuild`."
    )
