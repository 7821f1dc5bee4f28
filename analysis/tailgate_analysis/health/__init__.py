"""Who is sending spans, and what is wrong with the collector."""

from tailgate_analysis.health.checks import Problem, problems, show_bytes
from tailgate_analysis.health.senders import Sender, Senders, senders_of
