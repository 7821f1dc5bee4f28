"""Latency by action and step, as Prometheus histograms with exemplars."""

import logging
import threading

from prometheus_client import Metric
from prometheus_client.metrics_core import GaugeMetricFamily
from prometheus_client.samples import Exemplar

from tailgate_analysis.alerting import EDGES_MS, FAULTS, Totals, describe_fault
from tailgate_analysis.selection import Source

_BOUNDS = [*(str(ms / 1000) for ms in EDGES_MS), "+Inf"]
_FAMILIES = {
    "request_duration": "How long requests took",
    "request_ttft": "The time to their first token",
    "step_duration": "A step's wall time, in the requests where it ran",
}

log = logging.getLogger("tailgate")


class Histograms:
    def __init__(self, source: Source) -> None:
        self._totals, self._lock, self._problem = Totals(source), threading.Lock(), ""

    def collect(self) -> list[Metric]:
        with self._lock:
            try:
                self._totals.update()
            except FAULTS as error:  # the other metrics matter most when the store is in trouble
                if (problem := describe_fault(error)) != self._problem:
                    log.warning("The histograms of /metrics are out of date: %s", problem)
                self._problem = problem
            return self._families()

    def _families(self) -> list[Metric]:
        totals = self._totals
        families = {
            name: Metric(f"tailgate_{name}_seconds", meaning, "histogram")
            for name, meaning in _FAMILIES.items()
        }
        for key, figures in totals.histograms.items():
            family = families["step_duration" if key.step else f"request_{key.metric}"]
            named = {"action": key.action, "environment": key.environment, "step": key.step}
            labels = {name: value for name, value in named.items() if value}
            *counts, total_ms = figures.tolist()
            for place, (bound, count) in enumerate(zip(_BOUNDS, counts, strict=True)):
                exemplar = None
                if seen := totals.examples.get((key, place)):
                    ids = {"trace_id": seen.trace_id}
                    exemplar = Exemplar(ids, seen.ms / 1000, seen.started_at.timestamp())
                at = labels | {"le": bound}
                family.add_sample(f"{family.name}_bucket", at, count, exemplar=exemplar)
            family.add_sample(f"{family.name}_count", labels, counts[-1])
            family.add_sample(f"{family.name}_sum", labels, total_ms / 1000)
        meaning = "At least so many are beyond the limit"
        left_out = GaugeMetricFamily("tailgate_histograms_left_out", meaning, totals.left_out)
        return [*families.values(), left_out]
