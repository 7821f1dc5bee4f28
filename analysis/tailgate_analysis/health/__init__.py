"""Who is sending spans, and what is wrong with the collector or the instrumentation."""

from tailgate_analysis.health.collector import Problem, problems, refusal, show_bytes
from tailgate_analysis.health.doctor import Diagnosis, diagnose
from tailgate_analysis.health.senders import Sender, Senders, senders_of
