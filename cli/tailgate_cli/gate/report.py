"""The gate's answer as a table, as JSON, and as Markdown for a pull request."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tailgate_analysis.gate import Gate, Outcome, Sides
from tailgate_analysis.selection import Traffic
from tailgate_analysis.text import as_json
from tailgate_cli.gate import junit
from tailgate_cli.gate.options import Gating
from tailgate_cli.output import verdicts
from tailgate_cli.output.changes import comparison_blocks
from tailgate_cli.output.document import Block, Heading, Styled, as_markdown, show
from tailgate_cli.output.terminal import deliver, warn
from tailgate_cli.output.verdicts import describe_status

_MARKS = {Outcome.PASS: "✅", Outcome.FAIL: "❌", Outcome.UNCLEAR: "⚠️"}
_MOST_REASONS = 10
_MOST_LEAD_BYTES = 10_000
_MOST_DETAIL_BYTES = 50_000  # GitHub takes 65,536 characters in a comment


@dataclass(frozen=True)
class Report:
    gate: Gate
    traffic: Traffic  # what the budgets were judged on
    sides: Sides | None = None
    note: str | None = None
    was_judged: bool = True

    @cached_property
    def notes(self) -> list[str]:
        if not self.was_judged:
            return []
        caveats = self.sides.baseline.scope.caveats if self.sides else ()
        # Against a baseline, a longer window would reach back into it.
        unsettled = () if self.sides else (status.budget.action for status in self.gate.unsettled)
        notes = [self.note, *self.traffic.notes, *caveats]
        notes += verdicts.longer_windows(self.traffic, unsettled)
        return list(dict.fromkeys(filter(None, notes)))

    @property
    def windows(self) -> dict[str, Traffic]:
        if self.sides is None:
            return {"Window": self.traffic}
        compared = {"Baseline": self.sides.baseline, "Candidate": self.sides.candidate}
        is_same = self.traffic is self.sides.candidate
        return compared if is_same else compared | {"Window": self.traffic}

    @property
    def simulated(self) -> bool:
        return any(traffic.scope.simulated for traffic in self.windows.values())

    def window_lines(self) -> list[str]:
        return [f"{name}: {traffic.scope.describe()}" for name, traffic in self.windows.items()]


def publish(report: Report, gating: Gating) -> None:
    warn(*report.notes)
    _write(report, gating.format, gating.output)
    for format, path in (("json", gating.json), ("junit", gating.junit), ("md", gating.markdown)):
        if path:
            _write(report, format, path)
    if gating.format != "table" or gating.output:
        warn(report.gate.summary())


def _write(report: Report, format: str, path: Path | None) -> None:
    if path:
        with suppress(OSError):  # writing to it says what is wrong
            path.parent.mkdir(parents=True, exist_ok=True)
    if format == "table":
        show([*_details(report), Styled(report.gate.summary(), "bold")], output=path)
    elif format == "json":
        deliver(_json(report), path)
    elif format == "junit":
        context = [*report.window_lines(), *report.notes]
        deliver(junit.document(report.gate, context, simulated=report.simulated), path)
    else:
        deliver(_markdown(report), path)


def _details(report: Report) -> list[Block]:
    blocks: list[Block] = [*report.window_lines(), *verdicts.status_blocks(report.gate.statuses)]
    if report.gate.comparisons:
        blocks += ["", *comparison_blocks(report.gate.comparisons)]
    return blocks


def _json(report: Report) -> bytes:
    gate = report.gate
    fields = {
        "outcome": gate.outcome.name.lower(),
        "summary": gate.summary(),
        "budgets": [status.as_row() for status in gate.statuses],
        "actions": gate.comparisons,
        **verdicts.window_fields(report.traffic),
        "simulated": report.simulated,
        "notes": report.notes,
    }
    if report.sides:
        fields["baseline"] = verdicts.window_fields(report.sides.baseline)
        fields["candidate"] = verdicts.window_fields(report.sides.candidate)
    return as_json(fields)


def _markdown(report: Report) -> str:
    gate = report.gate
    reasons = [each.summary for each in gate.regressions]
    reasons += map(describe_status, gate.breached)
    if not reasons:
        reasons = list(map(describe_status, gate.unsettled))
        for each in gate.comparisons:
            if each in gate.unsettled_comparisons:
                reasons.append(" ".join([each.summary, *each.notes]))
            elif each.verdict != "no_change":
                reasons.append(each.summary)
    if len(reasons) > _MOST_REASONS:
        reasons[_MOST_REASONS:] = [f"And {len(reasons) - _MOST_REASONS:,} more."]
    label = " (simulated data)" if report.simulated else ""
    lead = as_markdown([Heading(f"{_MARKS[gate.outcome]} Tailgate{label} · {gate.summary()}")])
    # The dash keeps a name such as "1. search" or "- x" from being read as the start of a list.
    lead += "".join(f"\n– {as_markdown([line])}" for line in (*reasons, *report.notes))
    details = as_markdown([block for block in _details(report) if block != ""])
    return (
        f"{_cut(lead, _MOST_LEAD_BYTES)}\n<details><summary>Budgets and steps</summary>\n\n"
        f"{_cut(details, _MOST_DETAIL_BYTES)}\n</details>\n"
    )


def _cut(text: str, most_bytes: int) -> str:
    if len(encoded := text.encode()) <= most_bytes:
        return text
    kept = encoded[:most_bytes].rpartition(b"\n")[0].decode()
    return f"{kept}\n\nThe rest is left out, to fit a comment; `--json FILE` has all of it.\n"
