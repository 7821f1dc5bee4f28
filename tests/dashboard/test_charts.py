"""Charts skip Altair's validation when they are built, so every one is validated here."""

import json
import time
from contextlib import closing
from dataclasses import replace
from importlib import import_module
from types import SimpleNamespace
from urllib.parse import parse_qsl
from xml.etree import ElementTree

import altair as alt
import polars as pl
import pytest
import streamlit as st

from tailgate_analysis import connect
from tailgate_analysis.explain import over_time
from tailgate_analysis.hedging.model import Measured
from tailgate_budgets import BudgetsFile
from tailgate_collector.pipeline.writer import Writer
from tailgate_dashboard import charts
from tailgate_dashboard.shell import Snapshots, Url, Visit
from tailgate_demo import BUDGETS_PATH
from tailgate_demo.history import simulate
from tailgate_demo.load_sweep import simulate_sweep
from tailgate_sql.store import Store
from tests.dashboard.stores import HOSTILE
from tests.support.spans import span, traffic

SVG = "{http://www.w3.org/2000/svg}"
NAME = f"</svg><script>alert(1)</script>{HOSTILE}\\"


@pytest.fixture(scope="module")
def charts_on(tmp_path_factory):
    """The charts that a page shows of the demo's simulated traffic."""
    path, now_ns = tmp_path_factory.mktemp("charts") / "tailgate.duckdb", time.time_ns()
    with closing(Store.open(path)) as store:
        Writer(store).write(simulate(now_ns).vstack(simulate_sweep(now_ns)))
    context = SimpleNamespace(
        connection=connect(path, budgets=BUDGETS_PATH),
        budgets_file=BudgetsFile(BUDGETS_PATH),
        data_version=lambda: 0,
    )
    snapshots = Snapshots(context)

    def shown(address):
        page, _, query = address.partition("?")
        url, specs = Url(page, dict(parse_qsl(query))), []
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(st, "vega_lite_chart", lambda spec, **_: specs.append(spec))
            visit = Visit(context, url, snapshots.of(url.selection()))
            import_module(f"tailgate_dashboard.pages.{page}").show(visit)
        return specs

    return shown


def drawn(spec):
    """Its SVG, once it has passed the schema."""
    alt.TopLevelLayerSpec.validate(json.loads(json.dumps(spec)))
    svg = charts.as_svg(spec, 800)
    assert "NaN" not in svg
    return ElementTree.fromstring(svg)


def texts(svg, element="text"):
    return [each.text for each in svg.iter(SVG + element)]


@pytest.mark.parametrize(
    ("address", "labels"),
    [
        ("action?action=chat", ["▲ onset"]),
        ("action?action=chat&tab=distribution", ["p95 budget 1.2 s", "v1.5.0"]),
        ("action?action=chat&tab=model", ["p95 budget 600 ms", "Tokens a second", "p50", "p50"]),
        ("action?action=chat&tab=load", ["p95"]),
        ("whatif?action=chat&scale:ann_search=0.5", ["Predicted"]),
        ("whatif?action=chat&view=hedging&delay=300ms", ["asked", "100%"]),
        ("load", ["p95 budget 1.2 s", "goodput"]),
        ("load?run=latest", ["p99 budget 2 s"]),
        ("frontier?action=chat", ["floor 0.75", "demo-large"]),
    ],
)
@pytest.mark.slow
def test_each_chart_of_a_page_is_valid_and_has_its_labels(charts_on, address, labels):
    for spec, label in zip(charts_on(address), labels, strict=True):
        assert label in texts(drawn(spec))


@pytest.mark.slow
def test_a_hedges_recommended_and_measured_points_are_marked(charts_on, monkeypatch):
    def with_both(found, href):
        point = found.curve[3]
        real = Measured(point.delay_ms, 0.05, 100, 900, 800, 1000, 0.04, 0.5, 0, point)
        return tail_chart(replace(found, recommended=point, measured=real), href)

    tail_chart = charts.tail_chart
    monkeypatch.setattr(charts, "tail_chart", with_both)
    tail, _ = charts_on("whatif?action=chat&view=hedging")
    assert {"recommended", "measured"} <= set(texts(drawn(tail)))


@pytest.mark.parametrize("first", [[NAME, "b"], [1, 2], pl.Series([0, 10**9], dtype=pl.Datetime)])
@pytest.mark.parametrize("is_split", [False, True])
def test_a_querys_names_and_values_stay_text(first, is_split):
    series = {f"b{NAME}": [NAME, "other"]} if is_split else {}
    svg = drawn(charts.query_chart(pl.DataFrame({NAME: first, **series, f"c{NAME}": [3, 4]})))
    assert f"c{NAME}" in texts(svg)
    assert not list(svg.iter(SVG + "script"))


def test_a_wide_history_is_logarithmic_and_crowded_releases_keep_their_tooltips(read):
    ages = {"v1": (9, 2), "an older release": (1.02, 900), NAME: (1, 900)}
    batches = [
        traffic([span("chat", 0, ms)] * 5, hours_ago=age, release=release)
        for release, (age, ms) in ages.items()
    ]
    selected = read(*batches).traffic()
    series = over_time(selected, "chat", [50, 90])
    svg = drawn(charts.history_chart(series, charts.Annotations(selected, "chat", "duration")))

    assert {"Logarithmic", "10 ms", "100 ms"} <= set(texts(svg))
    assert "an older release" not in texts(svg)
    assert {"Release an older release", f"Release {NAME}"} <= set(texts(svg, "title"))
    assert any(tip.startswith("p90 2 ms, of 5 requests") for tip in texts(svg, "title"))
