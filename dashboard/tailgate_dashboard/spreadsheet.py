"""CSV that a spreadsheet opens as data, never as formulas."""

import csv
import io
import json

import polars as pl

_STARTS_A_FORMULA = ("=", "+", "-", "@", "\t", "\r", "\n")


def as_csv(frame: pl.DataFrame) -> bytes:
    out = io.StringIO()
    # Quoted text stays one cell even where the spreadsheet expects semicolons.
    writer = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(map(_cell, row) for row in (frame.columns, *frame.iter_rows()))
    return out.getvalue().encode("utf-8-sig")


def _cell(value: object) -> object:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, str) and value.lstrip(" ").startswith(_STARTS_A_FORMULA):
        return f"'{value}"
    return value
