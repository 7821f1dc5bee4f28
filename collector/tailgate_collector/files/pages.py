"""Which pages of an API's answer an import has seen."""

from dataclasses import dataclass, field

from tailgate_collector.decode.rows import Json
from tailgate_collector.files.fields import count, mapping

# Where Langfuse, LangSmith and Phoenix say that there is more
PAGE_KEYS = frozenset(("meta", "cursors", "next_cursor"))


def is_page(document: Json) -> bool:
    """Whether there may be other pages. The last one behind a cursor looks like an only one."""
    if PAGE_KEYS.isdisjoint(document):
        return False
    return _total(document) not in (0, 1)


def is_empty_page(document: Json) -> bool:
    is_empty = not any(value for key, value in document.items() if key not in PAGE_KEYS)
    paging = mapping(document, "meta").keys() & {"cursor", "page"} or document.get("meta") == {}
    return is_empty and bool(paging or document.keys() & {"cursors", "next_cursor"})


def _total(document: Json) -> int | None:
    meta = mapping(document, "meta")
    return count(meta.get("totalPages", meta.get("total_pages")))


@dataclass
class Pages:
    traces: set[int] = field(default_factory=set)  # Langfuse's, which `join_pages` completes
    named_apart: set[int] = field(default_factory=set)  # of those, from their top observation
    _numbers: set[int] = field(default_factory=set)
    _total: int = 0
    _has_next: bool = False
    _has_last: bool = False

    def add(self, document: Json) -> None:
        meta = mapping(document, "meta")
        if total := _total(document):
            self._total = max(self._total, total)
            self._numbers.add(count(meta.get("page")) or 1)
        elif (
            meta.get("cursor")
            or mapping(document, "cursors").get("next")
            or document.get("next_cursor")
        ):
            self._has_next = True
        else:
            self._has_last = True

    def missing(self) -> str:
        """A sentence, if this import did not have them all."""
        if len(self._numbers) < self._total:
            what = f"This import has {len(self._numbers):,} of the export's {self._total:,} pages"
        elif self._has_next and not self._has_last:
            what = "The export has a next page"
        else:
            return ""
        return (
            f"{what}. A trace that goes on in another page is incomplete, and its figures may be "
            "wrong, until that page is imported too."
        )
