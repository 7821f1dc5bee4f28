"""Moves trace files into a store, and keeps count."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import polars as pl
from rich.progress import Progress

from tailgate import attributes
from tailgate_analysis.text import counted
from tailgate_budgets import Budgets, TailgateError
from tailgate_cli.files.progress import finish_rebuild, progress_bar
from tailgate_cli.output.terminal import printable
from tailgate_collector import files as readers
from tailgate_collector.pipeline.writer import WriteResult
from tailgate_collector.span_table import Decoded, Kind
from tailgate_server.writing import AnyWriter, in_batches, open_writer
from tailgate_sql.files import Location
from tailgate_sql.read import Filter, Reader, one_of

_SPANS_PER_WRITE = 50_000
_TRACES_PER_JOIN = 5_000
_STDIN = Path("-")
# Not opened in a folder: they may quote a trace, and would pass for a damaged one.
_NEVER_TRACES = (".md", ".rst", ".html", ".py", ".js", ".ts", ".sh", ".toml", ".yaml", ".yml")
_MAY_BE_REQUEST = (
    (pl.col("parent_id") == 0)
    | pl.col("kind").is_in([Kind.SERVER.value, Kind.CONSUMER.value])
    | pl.col("attributes").str.contains(f'"{attributes.ACTION}"', literal=True)
)


class _File(NamedTuple):
    path: Path
    in_folder: bool = False

    @property
    def name(self) -> str:
        return "standard input" if self.path == _STDIN else str(self.path)

    @property
    def size(self) -> int:
        return self.path.stat().st_size if os.access(self.path, os.R_OK) else 0

    def open(self) -> AbstractContextManager[BinaryIO]:
        if self.path != _STDIN or self.in_folder:
            return self.path.open("rb")
        if sys.stdin is None or sys.stdin.isatty():
            raise TailgateError("nothing is piped to standard input; pipe a file in, or name one")
        return nullcontext(sys.stdin.buffer)


class Import:
    def __init__(self, store: Location, budgets: Budgets, release: str | None) -> None:
        self._store, self._budgets, self._release = store, budgets, release
        self.files_read = 0
        self.landed = WriteResult()
        self.refused: Counter[str] = Counter()
        self.problems: list[str] = []
        self.skipped: list[str] = []
        self._notes: list[str] = []
        self._has_request = False
        self._lacks_arrivals = False
        self._pages = readers.Pages()
        self._runs: dict[str, set[str]] = {}  # the benchmark files behind each release

    def read_all(self, paths: Sequence[Path]) -> None:
        """A file that cannot be read is noted in `problems`, and the others still are."""
        files = [file for path in paths for file in self._files(path)]
        with ExitStack() as stack:
            writer: AnyWriter | None = None
            for spans in in_batches(self._tables(files, stack), _SPANS_PER_WRITE):
                writer = writer or self._open(stack)  # so that a bad file leaves no empty store
                landed = writer.write(spans)
                self.landed += landed
                self.refused += landed.refused()
                self._has_request = self._has_request or spans.select(_MAY_BE_REQUEST.any()).item()
            if writer:
                self._join_pages(writer)
                finish_rebuild(writer)
        if not self.files_read and not self.problems and any(map(_is_folder, paths)):
            self.problems.append(
                f"no traces in {', '.join(map(str, paths))}: {counted(len(self.skipped), 'file')} "
                "skipped; import one by name to see why"
            )

    def _join_pages(self, writer: AnyWriter) -> None:
        """Only the store has the whole of a trace that came in pages, perhaps on another day."""
        reader = Reader(writer.client)
        traces = sorted(trace % 2**64 for trace in self._pages.traces)
        named_apart = {trace % 2**64 for trace in self._pages.named_apart}
        for first in range(0, len(traces), _TRACES_PER_JOIN):
            paged = Filter().where(one_of("trace", traces[first : first + _TRACES_PER_JOIN]))
            found = reader.requests(paged, "trace")["trace"]
            # A trace that is one request under its own name is whole already.
            open_traces = set(found.filter(found.is_duplicated())) | (named_apart & set(found))
            if open_traces:
                stored = reader.exported_spans(Filter().where(one_of("trace", open_traces)))
                if len(roots := readers.join_pages(pl.concat(stored))):
                    writer.write(roots)

    def _files(self, path: Path) -> Iterator[_File]:
        if not _is_folder(path):
            yield _File(path)
            return
        for folder, folders, names in os.walk(path, onerror=self._unreadable):
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            for file in (Path(folder, name) for name in sorted(names)):
                if _is_passed_over(file, self._store):
                    self.skipped.append(str(file))
                else:
                    yield _File(file, in_folder=True)

    def _open(self, stack: ExitStack) -> AnyWriter:
        writer = stack.enter_context(open_writer(self._store, self._budgets))
        if self._budgets.path:  # without a file, the store keeps the rules that it has
            writer.use_rules(self._budgets.rules)
        return writer

    def _tables(self, files: Sequence[_File], stack: ExitStack) -> Iterator[pl.DataFrame]:
        advance = _lazy_progress(files, stack)
        label = pl.lit(self._release, pl.String).fill_null(pl.col("release_label"))
        for file in files:
            for decoded in self._read(file, advance):
                self.refused += decoded.refused
                yield decoded.spans.with_columns(release_label=label)

    def _read(self, file: _File, advance: Callable[[str, int], None]) -> Iterator[Decoded]:
        origin = readers.Origin(None if file.path == _STDIN else file.path, pages=self._pages)
        try:
            with file.open() as stream:
                position = 0
                for index, decoded in enumerate(readers.read(stream, file.name, origin)):
                    self.files_read += index == 0
                    reached = stream.tell() if stream.seekable() else 0
                    advance(file.path.name, reached - position)
                    position = reached
                    yield decoded
        except OSError as error:
            self._unreadable(error, file.name)
        except TailgateError as error:
            if file.in_folder and isinstance(error, readers.NotTraces):
                self.skipped.append(file.name)
            else:
                self.problems.append(str(error))
        self._notes += (f"{file.name}: {note}" for note in origin.notes)
        self._lacks_arrivals |= origin.lacks_arrivals
        for release in sorted(origin.releases):
            self._runs.setdefault(self._release or release, set()).add(file.name)

    def _unreadable(self, error: OSError, name: str = "") -> None:
        name = name or error.filename
        self.problems.append(f"cannot read {name}: {error.strerror}; check the path")

    def notes(self) -> list[str]:
        notes = list(self._notes)
        if self.landed.new and not self._has_request:
            notes.append(
                "None of these spans is a root, a server or a consumer, so their requests may be "
                "missing or cut short. If their parents are not in the store, import those too."
            )
        if missing := self._pages.missing():
            notes.append(missing)
        if self._lacks_arrivals:
            notes.append(
                "Benchmark results without start times are laid end to end from 2020-01-01 UTC."
            )
        if self._runs:
            notes.append(
                "Choose a benchmark run with --release, or its figures are mixed with the "
                f"others': {', '.join(self._runs)}."
            )
        notes += (
            f"{', '.join(sorted(files))} share the release {release} and are judged together. "
            "To keep them apart, import each with its own --release."
            for release, files in self._runs.items()
            if len(files) > 1
        )
        return notes

    def summary(self) -> dict[str, Any]:
        return {
            "files": self.files_read,
            "read": self.landed.new + self.landed.duplicates + self.refused.total(),
            "new": self.landed.new,
            "merged": self.landed.duplicates,
            "refused": self.refused.total(),
            "refused_because": dict(self.refused),
            "skipped": self.skipped,
            "notes": self.notes(),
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
        if self.skipped:
            names = ", ".join(self.skipped[:3]) + (", …" if len(self.skipped) > 3 else "")
            yield f"Skipped {counted(len(self.skipped), 'file')} without traces: {names}"


def _is_folder(path: Path) -> bool:
    return path != _STDIN and os.access(path, os.F_OK) and path.is_dir()


def _is_passed_over(file: Path, store: Location) -> bool:
    own = f"{store.absolute()}." if isinstance(store, Path) else f"{store}/"
    is_stores = f"{file.absolute()}.".startswith(own)
    is_special = os.access(file, os.F_OK) and not file.is_file()  # a pipe would never end
    is_other = file.name.startswith(".") or file.suffix.lower() in _NEVER_TRACES
    return is_stores or is_special or is_other


def _lazy_progress(files: Sequence[_File], stack: ExitStack) -> Callable[[str, int], None]:
    """A bar that appears with the first spans, so that a refusal is the only line shown."""
    started: list[Progress] = []

    def advance(name: str, size: int) -> None:
        if not started:
            started.append(stack.enter_context(progress_bar()))
            total = sum(file.size for file in files)
            started[0].add_task("", total=total or None)
        started[0].update(started[0].task_ids[0], advance=size, description=printable(name))

    return advance
