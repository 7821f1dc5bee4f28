"""The offer of a longer window, where that settles an unclear verdict."""

from tailgate_analysis.verdicts import longer_window
from tailgate_dashboard.markup import Html, link, notice
from tailgate_dashboard.shell import Visit


def offer_longer_window(visit: Visit, action: str) -> Html | None:
    found = visit.cached(
        ("longer window", action), lambda: longer_window(visit.traffic, action, from_now=False)
    )
    if found is None:
        return None
    way = link(visit.url.but(last=found.name, since=None, wider=None), f"Show {found.label}")
    return notice(found.summary, way, kind="offer")
