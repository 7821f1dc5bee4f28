"""Attribution: a pure function from a table of whole traces to tables of facts."""

from tailgate_collector.attribution.facts import attribute
