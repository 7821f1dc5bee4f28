"""Moves trace files into a store, and keeps count."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import polars as pl
from rich.progress import Progress

from tailgate_analysis.wording import counted
from tailgate_budgets import Budgets, TailgateError
from tailgate_cli.output.terminal import printable, progress_bar
from tailgate_cli.writing import ServerWriter, finish_rebuild, open_writer
from tailgate_collector import readers
from tailgate_collector.span_table import Decoded
from tailgate_collector.writer import Landed, Writer

_SPANS_PER_WRITE = 50_000


class Import:
    def __init__(self, store: Path, budgets: Budgets, release: str | None) -> None:
        self._store, self._budgets, self._release = store, budgets, release
        self.files_read = 0
        self.landed = Landed()
        self.refused: Counter[str] = Counter()
        self.problems: list[str] = []

    def read_all(self, files: Sequence[Path]) -> None:
        """A file that cannot be read is noted in `problems`, and the others still are."""
        with ExitStack() as stack:
            writer: Writer | ServerWriter | None = None
            for spans in self._batches(files, stack):
                writer = writer or self._open(stack)  # so that a bad file leaves no empty store
                self.landed += writer.write(spans)
            if writer:
                finish_rebuild(writer)

    def _open(self, stack: ExitStack) -> Writer | ServerWriter:
        writer = stack.enter_context(open_writer(self._store))
        if self._budgets.path:  # without a file, the store keeps the rules that it has
            writer.use_rules(self._budgets.rules)
        return writer

    def _batches(self, files: Sequence[Path], stack: ExitStack) -> Iterator[pl.DataFrame]:
        advance = _lazy_progress(files, stack)
        waiting: list[pl.DataFrame] = []
        for file in files:
            for decoded in self._read(file, advance):
                self.refused += decoded.refused
                label = pl.lit(self._release, pl.String).fill_null(pl.col("release_label"))
                waiting.append(decoded.spans.with_columns(release_label=label))
                if sum(map(len, waiting)) >= _SPANS_PER_WRITE:
                    yield pl.concat(waiting)
                    waiting = []
        if waiting:
            yield pl.concat(waiting)

    def _read(self, file: Path, advance: Callable[[str, int], None]) -> Iterator[Decoded]:
        try:
            with file.open("rb") as stream:
                position = 0
                for index, decoded in enumerate(readers.read(stream, str(file))):
                    self.files_read += index == 0
                    reached = stream.tell() if stream.seekable() else 0
                    advance(file.name, reached - position)
                    position = reached
                    yield decoded
        except OSError as error:
            self.problems.append(f"cannot read {file}: {error.strerror}; check the path")
        except TailgateError as error:
            self.problems.append(str(error))

    def summary(self) -> dict[str, Any]:
        return {
            "files": self.files_read,
            "read": self.landed.new + self.landed.duplicates + self.refused.total(),
            "new": self.landed.new,
            "merged": self.landed.duplicates,
            "refused": self.refused.total(),
            "refused_because": dict(self.refused),
            "problems": self.problems,
        }

    def sentences(self) -> Iterator[str]:
        summary = self.summary()
        yield (
            f"Read {counted(summary['read'], 'span')} from {counted(self.files_read, 'file')} "
            f"into {self._store}: {summary['new']:,} new, {summary['merged']:,} merged with "
            f"copies already seen, {summary['refused']:,} refused."
        )
        for reason, count in self.refused.most_common():
            yield f"  {count:,} refused: {reason}"


def _lazy_progress(files: Sequence[Path], stack: ExitStack) -> Callable[[str, int], None]:
    """A bar that appears with the first spans, so that a refusal is the only line shown."""
    started: list[Progress] = []

    def advance(name: str, size: int) -> None:
        if not started:
            started.append(stack.enter_context(progress_bar()))
            total = sum(file.stat().st_size for file in files if os.access(file, os.R_OK))
            started[0].add_task("", total=total or None)
        started[0].update(started[0].task_ids[0], advance=size, description=printable(name))

    return advance
