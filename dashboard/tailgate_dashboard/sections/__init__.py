"""What both a page and the report show, described once. Nothing here calls Streamlit."""

from tailgate_dashboard.sections.action import METRICS, ActionSections
from tailgate_dashboard.sections.opening import opening
from tailgate_dashboard.sections.panel import Panel
