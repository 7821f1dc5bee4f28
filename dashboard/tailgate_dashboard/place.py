"""Where the user is. The URL holds all of it, so a pasted link shows the same thing."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from urllib.parse import urlencode

from tailgate.durations import parse_ms
from tailgate_analysis import TailgateError
from tailgate_analysis.selection import Selection

SHARED = ("last", "since", "until", "release", "environment", "run", "where", "live")


@dataclass(frozen=True)
class Place:
    page: str
    parameters: Mapping[str, str]

    def __getitem__(self, name: str) -> str | None:
        return self.parameters.get(name) or None

    def one_of(self, name: str, allowed: Mapping[str, object]) -> str:
        """The parameter, or the first of `allowed` if it is none of them."""
        value = self.parameters.get(name, "")
        return value if value in allowed else next(iter(allowed))

    def milliseconds(self, name: str) -> float | None:
        try:
            return parse_ms(self[name]) if self[name] else None
        except ValueError as error:
            raise TailgateError(str(error)) from None

    def selection(self) -> Selection:
        is_all = self["last"] == "all"
        last = None if is_all else self.milliseconds("last")
        return Selection(
            release=self["release"],
            environment=self["environment"],
            load_run=self["run"],
            since=self["since"] or ("all" if is_all else None),
            until=self["until"],
            last=timedelta(milliseconds=min(last, 1e13)) if last else None,
            where=self["where"],
        )

    def to(self, page: str, **parameters: str | None) -> str:
        """A link to a page, with the same window and filters."""
        return _href(page, {name: self[name] for name in SHARED} | parameters)

    def but(self, **changes: str | None) -> str:
        """A link to this very view, with some parameters changed or removed."""
        return _href(self.page, {**self.parameters, **changes})


def _href(page: str, parameters: Mapping[str, str | None]) -> str:
    query = urlencode({name: value for name, value in parameters.items() if value})
    return f"./{page}?{query}" if query else f"./{page}"
