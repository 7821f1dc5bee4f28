"""Tables whose rows come from outside DuckDB. This alone uses its scan interface."""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from duckdb._sources import ArrowScanSource
from duckdb._sources.nodes import Binary, Col, In, Lit, Node

from tailgate_sql.text import joined_with_and

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class Comparisons:
    """Of columns with constants. A scan must give only the rows that meet them all."""

    nodes: Sequence[Node] = ()

    @property
    def sql(self) -> str:
        return joined_with_and(*(each.fragment() for each in self.nodes))

    def columns(self) -> set[str]:
        found, pending = set(), list(self.nodes)
        while pending:
            pending += (node := pending.pop())._children()
            if isinstance(node, Col):
                found.add(node.parts[0])
        return found

    def constants(self, column: str, sign: str = "=") -> list[Any]:
        return [
            node.right.value
            for node in self.nodes
            if isinstance(node, Binary) and isinstance(node.right, Lit)
            if _column(node.left) == column and node.op.replace("<>", "!=") == sign
        ]

    def may_hold(self, bounds: "Mapping[str, tuple[pl.Expr, pl.Expr]]") -> "pl.Expr":
        """Given the least and greatest values of some columns. Times are in microseconds."""
        import polars as pl  # slow to import, and users' SQL does without

        def test(node: Node) -> pl.Expr:
            if isinstance(node, Binary) and node.op in ("AND", "OR"):
                join = operator.and_ if node.op == "AND" else operator.or_
                return pl.Expr.alias(join(test(node.left), test(node.right)), "test")
            if isinstance(node, In) and (ends := bounds.get(_column(node.operand))):
                values = [each.value for each in node.values if isinstance(each, Lit)]
                if len(values) == len(node.values) and all(type(v) is int for v in values):
                    rising = pl.lit(pl.Series(values, dtype=pl.Int64).sort())
                    before = rising.search_sorted(ends[0], "left")
                    return before < rising.search_sorted(ends[1], "right")
            if isinstance(node, Binary) and (ends := bounds.get(_column(node.left))):
                value = node.right.value if isinstance(node.right, Lit) else None
                if type(value) is int:
                    above, below = ends[1] >= value, ends[0] <= value
                    tests = {">": above, ">=": above, "<": below, "<=": below, "=": above & below}
                    return tests.get(node.op, pl.lit(True))
            return pl.lit(True)

        return reduce(operator.and_, map(test, self.nodes), pl.lit(True))


def _column(node: Node) -> str:
    return node.parts[0] if isinstance(node, Col) and len(node.parts) == 1 else ""


Scan = Callable[[Sequence[str], Comparisons], Iterable[pa.RecordBatch]]


class ExternalTable(ArrowScanSource):
    schema_is_stable = True

    def __init__(self, columns: pa.Schema, size: int, scan: Scan) -> None:
        super().__init__(scan)
        self._columns, self._size = columns, size

    def __arrow_c_schema__(self) -> object:
        return self._columns.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.stream(None, ())[0]

    def rows(self) -> int:
        return self._size

    def accepts(self, predicate: Node) -> bool:
        return "\0" not in predicate.fragment()

    def stream(self, columns: Sequence[int] | None, filters: Sequence[Node]) -> tuple[object, bool]:
        places = range(len(self._columns)) if columns is None else columns
        chosen = pa.schema(self._columns.field(place) for place in places)

        def batches() -> Iterator[pa.RecordBatch]:
            for batch in self.obj(chosen.names, Comparisons(filters)):
                yield pa.RecordBatch.from_arrays(batch.columns, schema=chosen)

        reader = pa.RecordBatchReader.from_batches(chosen, batches())
        return reader.__arrow_c_stream__(), columns is not None
