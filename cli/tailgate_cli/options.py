"""Options that several commands share."""

import functools
import inspect
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from tailgate_budgets import TailgateError

StorePath = Annotated[
    Path | None,
    Option(help="The store.", show_default="tailgate.duckdb, or TAILGATE_DB", metavar="PATH"),
]
Lake = Annotated[
    str | None,
    Option(
        help="A lake: a folder, or s3://bucket/prefix.", show_default="TAILGATE_LAKE", metavar="URL"
    ),
]
_Zone = Annotated[
    str | None,
    Option(
        help="For typed and shown times, such as Europe/Berlin. JSON stays in UTC.",
        envvar="TAILGATE_TIMEZONE",
        show_envvar=False,
        show_default="TAILGATE_TIMEZONE, or UTC",
        metavar="ZONE",
    ),
]
if TYPE_CHECKING:
    from tailgate_analysis.selection import Selection, Source, Traffic
    from tailgate_sql.files import Location

    Db = Location | None
else:
    Db = StorePath  # `with_groups` offers --lake beside it, and passes on whichever was given
BudgetsPath = Annotated[
    Path | None,
    Option("--budgets", help="The budgets file.", show_default="budgets.toml", metavar="FILE"),
]
Format = Annotated[Literal["table", "json", "markdown"], Option(help="How to show it.")]
SummaryFormat = Annotated[Literal["table", "json"], Option(help="How to show the summary.")]
PairBy = Annotated[
    str | None,
    Option(
        help="Compare each test case with itself; this attribute names it.",
        show_default="test.case.name, if both sides have it",
        metavar="ATTRIBUTE",
    ),
]
Output = Annotated[
    Path | None, Option("--output", "-o", help="Write it to this file.", metavar="FILE")
]


def port_option(meaning: str) -> Any:
    return Option(min=0, max=65535, help=f"{meaning} 0 takes any free port.", metavar="PORT")


def panel_option(
    panel: str, meaning: str, metavar: str | None, *names: str, usual: str | bool = True
) -> Any:
    """An option that the help shows under the heading `panel`."""
    return Option(*names, help=meaning, metavar=metavar, rich_help_panel=panel, show_default=usual)


_text = functools.partial(panel_option, "Which requests")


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
    since: Annotated[str | None, _text("An age such as 2h, a date, or all.", "TIME")] = None
    until: Annotated[str | None, _text("An age or a date.", "TIME")] = None
    where: Annotated[str | None, _text("A condition on the view requests.", "SQL")] = None
    exact: Annotated[
        bool, _text("Read every request, even where rollups would serve.", None, "--exact")
    ] = False

    def source(self) -> "Source":
        from tailgate_analysis.selection import open_source

        return open_source(self.db, self.url, None, self.budgets)

    def selection(self, *, ends_now: bool = False) -> "Selection":
        from tailgate_analysis.selection import Selection

        chosen = {name: getattr(self, name) for name in _SELECTING}
        return Selection(**chosen, ends_now=ends_now)

    def traffic(self, *, ends_now: bool = False) -> "Traffic":
        from tailgate_analysis.selection import Traffic

        return Traffic(self.source(), self.selection(ends_now=ends_now))


_SELECTING = ("action", "release", "environment", "load_run", "since", "until", "where", "exact")


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Offer each dataclass among a command's parameters as one option for each of its fields."""
    # The options that most commands share come last.
    declared = sorted(inspect.signature(command).parameters.values(), key=_is_reading)
    groups: dict[str, Any] = {
        each.name: each.annotation for each in declared if is_dataclass(each.annotation)
    }
    offered: list[inspect.Parameter] = []
    for each in declared:
        if each.name in groups:
            offered += inspect.signature(each.annotation).parameters.values()
        else:
            offered.append(each)
    names = [each.name for each in offered]
    if takes_either := "db" in names and "lake" not in names:
        offered.insert(names.index("db") + 1, _optional("lake", Lake))
    if "since" in names or "port" in names:
        offered.append(_optional("timezone", _Zone))

    @functools.wraps(command)
    def wrapper(**options: Any) -> None:
        is_json = options.get("format") == "json" or bool(options.get("json"))
        zone = options.pop("timezone", None)
        if takes_either and (url := options.pop("lake")) is not None:
            from tailgate_sql.files import LakeUrl

            if options["db"] or options.get("url"):
                raise TailgateError("give only one of --db, --lake and --url")
            options["db"] = LakeUrl.parse(url)
        for name, group in groups.items():
            options[name] = group(**{each.name: options.pop(each.name) for each in fields(group)})
        with _in_zone(zone, is_json) if zone else nullcontext():
            command(**options)

    keywords = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in offered]
    wrapper.__dict__["__signature__"] = inspect.Signature(keywords)
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in keywords}
    return wrapper


def _optional(name: str, annotation: object) -> inspect.Parameter:
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, kind, default=None, annotation=annotation)


def _in_zone(name: str, is_json: bool) -> AbstractContextManager[None]:
    from tailgate_analysis.text import ZONE_VARIABLE, in_utc, typed_zone

    os.environ[ZONE_VARIABLE] = name
    typed_zone()  # refuses an unknown name before any work
    return in_utc() if is_json else nullcontext()


def _is_reading(parameter: inspect.Parameter) -> bool:
    return parameter.annotation is Reading
