"""What surrounds a page: its URL, cached figures, controls, title and panels."""

from tailgate_dashboard.sections import METRICS, Panel
from tailgate_dashboard.shell.action_visit import ActionVisit
from tailgate_dashboard.shell.filters import show_filters
from tailgate_dashboard.shell.outside_links import (
    accept_filter,
    came_from_within,
    filter_needs_a_click,
    is_harmless,
    note_url,
)
from tailgate_dashboard.shell.panels import query_link, show_panels
from tailgate_dashboard.shell.pins import current_url, pin_marker
from tailgate_dashboard.shell.settings import configure
from tailgate_dashboard.shell.snapshots import Snapshots
from tailgate_dashboard.shell.titles import draw_nearest, draw_title, offer_report
from tailgate_dashboard.shell.viewers import viewer
from tailgate_dashboard.shell.visit import Visit, draw, reworded
from tailgate_dashboard.url import SHARED, Url
