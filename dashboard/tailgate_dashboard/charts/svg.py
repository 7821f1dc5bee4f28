"""A chart as SVG, for a page that has no script."""

import re

import vl_convert

from tailgate_dashboard.charts.plot import Spec
from tailgate_dashboard.markup import Html

# Vega escapes the attribute's text, which is just as safe inside an element.
_LABELLED = re.compile(r'(<(path|line) aria-label="([^"]*)"[^>]*)/>')


def as_svg(spec: Spec, width: int) -> Html:
    fitted = spec | {"width": width, "autosize": "fit"}
    svg = vl_convert.vegalite_to_svg(fitted, allowed_base_urls=[])
    return Html(_LABELLED.sub(r"\1><title>\3</title></\2>", svg))  # browsers show these as tooltips
