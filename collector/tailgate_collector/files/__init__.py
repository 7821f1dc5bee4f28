"""Reads users' files: traces, whose format and compression are detected, scores and CSV tables."""

from tailgate_collector.files.detect import NotTraces, read
from tailgate_collector.files.formats.langfuse_pages import join_pages
from tailgate_collector.files.late_scores import add_late_score
from tailgate_collector.files.origin import Origin
from tailgate_collector.files.pages import Pages
from tailgate_collector.files.score_file import ScoreFile, read_scores
from tailgate_collector.files.text import BadTable, read_table
