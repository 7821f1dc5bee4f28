"""A span that waits for the rest of its trace before it is added."""

from dataclasses import dataclass

from tailgate import attributes as names
from tailgate_collector.decode.rows import Json, Rows
from tailgate_collector.span_table import Kind, Status


@dataclass
class Span:
    id: int
    parent_id: int
    name: str
    start_ns: int
    end_ns: int  # if it is unfinished, the last moment at which it is known to have run
    failed: bool
    message: str
    attributes: Json
    resource: str
    events: list[Json] | None = None

    @property
    def unfinished(self) -> bool:
        return names.UNFINISHED in self.attributes

    def add_to(self, rows: Rows, trace_id: int) -> None:
        with rows.refusing():
            rows.add(
                ids=(trace_id, self.id, self.parent_id),
                times=(self.start_ns, self.end_ns),
                name=self.name,
                kind=Kind.INTERNAL.value,
                status=(Status.ERROR if self.failed else Status.UNSET).value,
                status_message=self.message,
                attributes=self.attributes,
                resource=self.resource,
                events=self.events,
            )


def last_ends(spans: list[Span]) -> dict[int, int]:
    """For each span's id, the latest end among it and its descendants."""
    parents = {span.id: span.parent_id for span in spans}
    ends: dict[int, int] = {}
    for span in sorted(spans, key=lambda span: span.end_ns, reverse=True):
        above = span.id
        while above in parents and above not in ends:
            ends[above] = span.end_ns
            above = parents[above]
    return ends


def extend_unfinished(spans: list[Span]) -> None:
    """A span without an end ran at least as long as everything inside it."""
    if unfinished := [span for span in spans if span.unfinished]:
        ends = last_ends(spans)
        for span in unfinished:
            span.end_ns = ends[span.id]
