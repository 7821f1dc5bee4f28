"""Axes that read the same on every chart."""

DURATION = "datum.value >= 1000 ? datum.value / 1000 + ' s' : datum.value + ' ms'"
CLOCK = (
    "utcFormat(datum.value, utcseconds(datum.value) || utcmilliseconds(datum.value) ? '%H:%M:%S' "
    ": utchours(datum.value) || utcminutes(datum.value) ? '%H:%M' : '%b %d')"
)
