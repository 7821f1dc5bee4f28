"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

if TYPE_CHECKING:
    from tailgate_analysis import Connection
    from tailgate_analysis.selection import Selection, Traffic

Db = Annotated[
    Path | None,
    Option(help="The store.", show_default="tailgate.duckdb, or TAILGATE_DB", metavar="PATH"),
]
BudgetsPath = Annotated[
    Path | None,
    Option("--budgets", help="The budgets file.", show_default="budgets.toml", metavar="FILE"),
]
Format = Annotated[Literal["table", "json", "markdown"], Option(help="How to show it.")]
Output = Annotated[
    Path | None, Option("--output", "-o", help="Write it to this file.", metavar="FILE")
]


def port_option(meaning: str) -> Any:
    return Option(min=0, max=65535, help=f"{meaning} 0 takes any free port.", metavar="PORT")


def _text(meaning: str, metavar: str) -> Any:
    return Option(help=meaning, metavar=metavar, rich_help_panel="Which requests")


@dataclass(frozen=True)
class Reading:
    """Which store a command reads, and which of its requests."""

    db: Db = None
    url: Annotated[str | None, Option(help="A remote server's dashboard address.")] = None
    budgets: BudgetsPath = None
    action: Annotated[str | None, _text("Only this action.", "NAME")] = None
    release: Annotated[str | None, _text("This release, whole; or latest.", "NAME")] = None
    environment: Annotated[str | None, _text("An environment, none or all.", "NAME")] = None
    load_run: Annotated[
        str | None, _text("This load run, or latest; not real traffic.", "NAME")
    ] = None
    since: Annotated[str | None, _text("An age such as 2h, a UTC date, or all.", "TIME")] = None
    until: Annotated[str | None, _text("An age or a UTC date.", "TIME")] = None
    where: Annotated[str | None, _text("A condition on the view requests.", "SQL")] = None

    def connect(self) -> "Connection":
        from tailgate_analysis import connect

        return connect(self.db, url=self.url, budgets=self.budgets)

    def selection(self, *, ends_now: bool = False) -> "Selection":
        from tailgate_analysis.selection import Selection

        chosen = {name: getattr(self, name) for name in _SELECTING}
        return Selection(**chosen, ends_now=ends_now)

    def traffic(self, *, ends_now: bool = False) -> "Traffic":
        from tailgate_analysis.selection import Traffic

        return Traffic(self.connect().source, self.selection(ends_now=ends_now))


_SELECTING = ("action", "release", "environment", "load_run", "since", "until", "where")


def reads_store(command: Callable[..., None]) -> Callable[..., None]:
    """Offer the fields of `Reading` as options, and pass them as the command's first argument."""

    @functools.wraps(command)
    def wrapper(**options: Any) -> None:
        reading = Reading(**{field.name: options.pop(field.name) for field in fields(Reading)})
        command(reading, **options)

    own = list(inspect.signature(command).parameters.values())[1:]
    everything = own + list(inspect.signature(Reading).parameters.values())
    keywords = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in everything]
    wrapper.__dict__["__signature__"] = inspect.Signature(keywords)
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in keywords}
    return wrapper
