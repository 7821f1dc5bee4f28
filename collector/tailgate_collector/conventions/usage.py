"""The model and token counts, under each convention's plain attribute for them."""

import polars as pl

from tailgate.attributes import TOKEN_COUNTS, USAGE_KEYS
from tailgate_collector.conventions.signals import Convention, number, text

_model = text(*USAGE_KEYS["model"])  # MLflow writes it as JSON

CONVENTION: Convention = {
    "model": pl.when(_model != "null").then(_model.str.strip_chars('"')),
    **{count: pl.coalesce(map(number, USAGE_KEYS[count])) for count in TOKEN_COUNTS},
}
