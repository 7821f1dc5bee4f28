"""The gate's answer as JUnit XML: a test for each budget and each comparison."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from tailgate_analysis.change import subject
from tailgate_analysis.gate import Gate
from tailgate_analysis.text import show_change
from tailgate_cli.output.terminal import printable
from tailgate_cli.output.verdicts import budget_name, describe_status

_NOT_XML = re.compile("[\ud800-\udfff\ufffe\uffff]")
_RESULTS = {
    "breach": "failure",
    "regression": "failure",
    "unclear": "skipped",
    "no_data": "skipped",
}
_COUNTS = {"failures": "failure", "errors": "error", "skipped": "skipped"}


@dataclass(frozen=True)
class _Case:
    group: str
    name: str
    result: str | None  # failure, error or skipped; None passes
    lines: Sequence[str]


def document(gate: Gate, context: Sequence[str], *, simulated: bool) -> bytes:
    """What holds up the gate is an error, and what is only reported is skipped."""
    cases = list(_cases(gate))
    results = Counter(case.result for case in cases)
    counts = {"tests": str(len(cases))} | {key: str(results[tag]) for key, tag in _COUNTS.items()}
    name = "tailgate (simulated data)" if simulated else "tailgate"
    heading = {"name": name, "time": "0"} | counts
    root = Element("testsuites", heading)
    suite = SubElement(root, "testsuite", heading)
    for case in cases:
        names = {"classname": f"tailgate.{case.group}", "name": _clean(case.name), "time": "0"}
        message = {"message": _clean(case.lines[0])} if case.result else {}
        test = SubElement(suite, "testcase", names)
        SubElement(test, case.result or "system-out", message).text = _text(case.lines)
    SubElement(suite, "system-out").text = _text([gate.summary(), *context])
    indent(root)
    return bytes(tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def _cases(gate: Gate) -> Iterator[_Case]:
    if gate.failure or gate.obstacle or not (gate.statuses or gate.comparisons):
        result = "failure" if gate.failure else "error" if gate.obstacle else "skipped"
        yield _Case("gate", "gate", result, [gate.summary()])
    for status in gate.statuses:
        tag = "error" if status in gate.unsettled else _RESULTS.get(status.verdict)
        yield _Case("budgets", budget_name(status), tag, [describe_status(status)])
    for each in gate.comparisons:
        tag = "error" if each in gate.unsettled_comparisons else _RESULTS.get(each.verdict)
        steps = (f"{step.step}: {show_change(step.change_ms)}" for step in each.steps)
        yield _Case("baseline", subject(each), tag, [each.summary, *each.notes, *steps])


def _text(lines: Sequence[str]) -> str:
    return "\n".join(map(_clean, lines))


def _clean(text: str) -> str:
    return _NOT_XML.sub("\ufffd", printable(text))
