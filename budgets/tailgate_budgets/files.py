"""Read a budgets file, once or for as long as a server runs."""

import threading
from pathlib import Path

from tailgate.internal import MAX_TOML_BYTES
from tailgate_budgets.errors import TailgateError
from tailgate_budgets.includes import Includes
from tailgate_budgets.model import Budgets
from tailgate_budgets.syntax import decode, read_toml
from tailgate_budgets.tables import read_budgets
from tailgate_budgets.values import BadEntry
from tailgate_budgets.warnings import find_warnings

DEFAULT_NAME = "budgets.toml"


def parse(text: str, name: str = DEFAULT_NAME, path: Path | None = None) -> Budgets:
    """Read the text of a budgets file. `name` is what messages call it; `path` is its place."""
    return Includes(parse_alone).read(text, name, path or Path(name).absolute())


def parse_alone(text: str, name: str) -> Budgets:
    """Without the files that it includes."""
    try:
        budgets = read_budgets(read_toml(text, name))
    except BadEntry as error:
        raise TailgateError(f"{name}: {error}") from None
    warnings = [f"{name}: {warning}" for warning in find_warnings(budgets)]
    return budgets.model_copy(update={"warnings": warnings})


def load(path: Path | str | None = None) -> Budgets:
    """Read the file at `path`. None means ./budgets.toml, or no budgets if that is absent."""
    return BudgetsFile(path)._budgets


class BudgetsFile:
    """Follows a budgets file and those it includes as they are edited, from any number of threads.

    A file that is broken at the start raises. Later, a broken edit, or the loss of a file that
    was asked for by name, keeps the last good budgets and sets `error`.
    """

    def __init__(self, path: Path | str | None = None) -> None:
        self._required = path is not None
        self._name = DEFAULT_NAME if path is None else str(path)
        self._lock = threading.Lock()
        self.path = Path(self._name).expanduser().absolute()
        self.error: str | None = None
        self._includes = Includes(parse_alone)
        self._content = self._read()
        self._budgets = self._parse(self._content)

    def current(self) -> Budgets:
        """The budgets now. It is the same object for as long as the file is the same."""
        with self._lock:
            try:
                # Timestamps are too coarse to show a quick second edit; the content is not.
                content = self._read()
                if content != self._content or self._includes.have_changed():
                    self._budgets, self._content = self._parse(content), content
                self.error = None
            except TailgateError as error:
                self.error = str(error)
            return self._budgets

    def _read(self) -> bytes | None:
        try:
            with self.path.open("rb") as file:
                return file.read(MAX_TOML_BYTES + 1)
        except FileNotFoundError:
            if not self._required:
                return None
            problem = "does not exist; check the path, or run `tailgate init` to propose one"
        except OSError as error:
            problem = f"cannot be read ({error.strerror}); give the path of a readable file"
        raise TailgateError(f"{self._name} {problem}")

    def _parse(self, content: bytes | None) -> Budgets:
        if content is None:
            self._includes = Includes(parse_alone)
            return Budgets()
        includes = Includes(parse_alone)
        budgets = includes.read(decode(content, self._name), self._name, self.path)
        self._includes = includes
        return budgets.model_copy(update={"path": self.path})
