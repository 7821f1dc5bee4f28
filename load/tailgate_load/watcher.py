"""Follows a run: shows its progress, and stops it once more requests would add nothing."""

import shutil
import sys
from time import monotonic, perf_counter_ns

from tailgate_analysis.stats import Distribution, Estimate, backlog_grows, percentile_estimate
from tailgate_analysis.text import show_value
from tailgate_budgets.model import percentile_key
from tailgate_load.generator import Generator

_SHORTEST_S = 10  # a narrow interval from less says little about a queue
_GROWTH_BETWEEN_ESTIMATES = 1.1  # an estimate costs time in proportion to the requests
_LINE_EVERY_S = {True: 0.5, False: 10}  # on a terminal, and in a log


class Watcher:
    def __init__(self, generator: Generator, percent: float, ceiling_ms: float | None) -> None:
        self._generator, self._percent, self._ceiling_ms = generator, percent, ceiling_ms
        self._estimate: Estimate | None = None
        self._on_terminal = sys.stderr.isatty()
        self._estimated_at = self._shown_at = monotonic()

    def tick(self) -> None:
        now, seen = monotonic(), self._estimate.count if self._estimate else 0
        is_due = self._generator.measured.complete > seen * _GROWTH_BETWEEN_ESTIMATES
        if is_due and now - self._estimated_at > 1:
            self._estimated_at = now
            self._judge()
        if now - self._shown_at >= _LINE_EVERY_S[self._on_terminal]:
            self._shown_at = now
            self._show(self._line())

    def close(self) -> None:
        if self._on_terminal:
            self._show("")

    def _judge(self) -> None:
        generator, plan = self._generator, self._generator.plan
        durations = generator.measured.durations_ms()
        found = self._estimate = percentile_estimate(Distribution(durations), self._percent)
        precision = plan.wanted_precision
        is_narrow = (
            precision is not None
            and found.low is not None
            and found.high is not None
            and found.high - found.low <= 2 * precision * found.value
            and generator.seconds >= _SHORTEST_S
        )
        is_over = plan.sweep is not None and found.value > (self._ceiling_ms or 0)
        if not (is_narrow or is_over):
            return
        if not backlog_grows(durations, plan.mean_rate):
            if is_narrow:
                generator.stop("settled")
        elif is_over:
            generator.stop("overload")

    def _line(self) -> str:
        generator, log = self._generator, self._generator.measured
        waiting = f"{len(generator.in_flight):,} in flight"
        if not generator.start_ns:
            return "Waiting for a first answer"
        if generator.ending:
            return f"Waiting for {waiting}; Ctrl-C abandons them"
        elapsed = (perf_counter_ns() - generator.start_ns) / 1e9
        parts = [f"{generator.plan.mean_rate:,.4g}/s"]
        if elapsed < 0:
            return " · ".join([*parts, f"warming up for {-elapsed:.0f} s", waiting])
        limit = generator.plan.longest_s
        parts += [f"{elapsed:.0f} s" + (f" of {limit:.0f}" if limit < 86_400 else "")]
        parts += [f"{log.finished:,} done", f"{len(log.errors):,} failed", waiting]
        if found := self._estimate:
            spread = found.low and found.high and (found.high - found.low) / 2 / found.value
            known = f"±{spread:.0%}" if spread else "so far"
            parts.append(f"{percentile_key(self._percent)} {show_value(found.value)} {known}")
        return " · ".join(parts)

    def _show(self, line: str) -> None:
        # Not through Rich, whose rendering would make requests late.
        if self._on_terminal:
            sys.stderr.write(f"\r\x1b[K{line[: shutil.get_terminal_size().columns - 1]}")
        else:
            sys.stderr.write(f"{line}\n")
        sys.stderr.flush()
