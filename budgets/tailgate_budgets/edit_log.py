"""Who changed a budgets file in the dashboard: a line of JSON an edit, in a file beside it."""

from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from difflib import unified_diff
from pathlib import Path

from pydantic import BaseModel, ValidationError

from tailgate_budgets.errors import TailgateError

_MOST_SHOWN = 20


class Edit(BaseModel):
    time: datetime
    user: str
    changes: list[str]  # lines, each after + or -


@contextmanager
def logging(path: Path, user: str, before: str, after: str) -> Iterator[None]:
    """Around the save. The log is opened first, so that no edit is made which it cannot take."""
    log = _beside(path)
    with ExitStack() as stack:
        try:
            file = stack.enter_context(log.open("a", encoding="utf-8"))
        except OSError as error:
            raise TailgateError(f"cannot write {log}: {error.strerror}; check its folder") from None
        yield
        lines = list(unified_diff(before.splitlines(), after.splitlines(), lineterm="", n=0))[2:]
        changes = [line for line in lines if not line.startswith("@@")]
        print(Edit(time=datetime.now(UTC), user=user, changes=changes).model_dump_json(), file=file)


def recent(path: Path) -> list[Edit]:
    """The newest first."""
    edits = []
    with suppress(OSError), _beside(path).open("rb") as file:
        for line in reversed(deque(file, _MOST_SHOWN)):
            with suppress(ValidationError):  # a line that a crash cut short
                edits.append(Edit.model_validate_json(line))
    return edits


def _beside(path: Path) -> Path:
    return path.with_name(f"{path.name}.log")
