"""Moves a file of scores into a store, and finds those that no request takes."""

import sys
import time
from dataclasses import dataclass
from pathlib import Path

from tailgate_analysis.text import counted, listed
from tailgate_budgets import TailgateError
from tailgate_collector.decode.rows import Rows
from tailgate_collector.files.late_scores import add_late_score
from tailgate_collector.files.score_file import MAX_BYTES, ScoreFile, read_scores
from tailgate_collector.pipeline.writer import WriteResult
from tailgate_server.writing import open_writer
from tailgate_sql.files import Location
from tailgate_sql.read import Reader

_SCORES_PER_WRITE = 5_000  # each brings its whole trace into memory


@dataclass(frozen=True)
class ScoreImport:
    scores: int
    traces: int
    blank: int  # rows without a value
    skipped_because: dict[str, int]
    refused_because: dict[str, int]
    unmatched: list[str]

    def sentences(self) -> list[str]:
        matched = self.traces - len(self.unmatched)
        lines = [
            f"Read {counted(self.scores, 'score')} for {counted(self.traces, 'trace')}: "
            f"{matched:,} found, {len(self.unmatched):,} not."
        ]
        if self.blank:
            lines.append(f"Skipped {counted(self.blank, 'row')} without a value.")
        lines += (f"  {why}: {count:,}" for why, count in self.skipped_because.items())
        lines += (f"  {count:,} refused: {why}" for why, count in self.refused_because.items())
        if self.unmatched:
            lines.append(
                f"No request has these ids; their scores are kept in case one comes: "
                f"{listed(self.unmatched)}"
            )
        return lines


def import_scores(path: Path, store: Location) -> ScoreImport:
    file, now_ns = _read(path), time.time_ns()
    scores, landed = sorted(file.scores.items()), WriteResult()
    traces = sorted({trace for trace, _ in file.scores})
    with open_writer(store) as writer:
        for first in range(0, len(scores), _SCORES_PER_WRITE):
            rows = Rows()
            for (trace, name), value in scores[first : first + _SCORES_PER_WRITE]:
                add_late_score(rows, trace, name, value, now_ns)
            landed += writer.write(rows.take().spans)
        unmatched = Reader(writer.client).traces_without_requests(traces)
    return ScoreImport(
        len(scores), len(traces), file.blank, dict(file.skipped), dict(landed.refused()), unmatched
    )


def _read(path: Path) -> ScoreFile:
    try:
        if path == Path("-"):
            return read_scores(sys.stdin.buffer.read(MAX_BYTES + 1), "standard input")
        with path.open("rb") as stream:
            return read_scores(stream.read(MAX_BYTES + 1), str(path))
    except OSError as error:
        raise TailgateError(f"cannot read {path}: {error.strerror}; check the path") from None
