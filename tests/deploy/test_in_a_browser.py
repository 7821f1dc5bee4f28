"""The OpenTelemetry web SDK sends from Chromium, and speedscope opens a profile there."""

import asyncio
import os
from contextlib import closing

import pytest
from playwright.sync_api import expect
from starlette.applications import Starlette
from starlette.responses import FileResponse, HTMLResponse, StreamingResponse
from starlette.routing import Route

import tailgate
from tailgate_server.http.listeners import HttpThread, listen, port_of
from tests.dashboard.browser import chromium, opened
from tests.dashboard.stores import fill
from tests.deploy.programs import HERE, ROOT, npm_package, output_of
from tests.server.callers import bearer
from tests.support.processes import environment, eventually, serving

pytestmark = pytest.mark.slow

READ, INGEST = "read-0123456789abcdef", "ingest-0123456789abcdef"
DELAY_S = 0.15
PAGE = """<script src="tracing.js"></script><output></output>
<button onclick="web.ask('/chat', 'why?', text => document.querySelector('output').append(text))">
Ask</button>"""


def site(bundle):
    async def answer():
        for word in ("Because ", "so."):
            await asyncio.sleep(0.1)
            yield word

    routes = [
        Route("/", lambda _: HTMLResponse(PAGE)),
        Route("/tracing.js", lambda _: FileResponse(bundle)),
        Route("/chat", lambda _: StreamingResponse(answer()), methods=["POST"]),
    ]
    traced = tailgate.ASGIMiddleware(Starlette(routes=routes), exclude=["/", "/*.*"])

    async def far_away(scope, receive, send):
        await asyncio.sleep(DELAY_S if scope.get("path") == "/chat" else 0)
        await traced(scope, receive, send)

    return far_away


def test_a_click_to_first_token_includes_the_network(tmp_path):
    build = npm_package("esbuild/bin/esbuild"), ROOT / "examples/browser/tracing.js", "--bundle"
    modules = os.environ | {"NODE_PATH": str(HERE / "node_modules")}
    output_of(*build, "--global-name=web", f"--outfile={tmp_path}/tracing.js", env=modules)
    origin = f"http://127.0.0.1:{port_of(sockets := listen('127.0.0.1', 0, ''))}"
    tokens = environment(TAILGATE_TOKEN=READ, TAILGATE_INGEST_TOKEN=INGEST)
    options = "--no-dashboard", "--cors-origin", origin
    with serving(tmp_path, *options, env=tokens) as server, chromium() as browser:
        tailgate.init(service="api", endpoint=server.otlp_http_url, headers=bearer(INGEST))
        web = HttpThread(site(tmp_path / "tracing.js"), sockets, None)
        try:
            (page := browser.new_page()).goto(origin)
            page.evaluate(f"web.startTracing('{server.otlp_http_url}/v1/traces', '{INGEST}')")
            page.click("button")
            expect(page.locator("output")).to_have_text("Because so.")
            services = "SELECT count(DISTINCT service) FROM spans"
            eventually(lambda: server.sql(services) == [(2,)])
        finally:
            web.stop()
            tailgate.init(enabled=False)
        own = "WHERE action = 'click_to_answer'"
        ((ttft, duration),) = server.sql(f"SELECT ttft_ms, duration_ms FROM requests {own}")
        steps = dict(server.sql(f"SELECT step, ttft_critical_ms FROM request_steps {own}"))
    assert 1000 * DELAY_S + 95 < ttft < duration
    assert steps["network"] > 1000 * DELAY_S / 2
    assert sum(steps.values()) == pytest.approx(ttft)


def test_speedscope_opens_the_download(tmp_path):
    viewer = npm_package("speedscope/dist/release/index.html").as_uri()
    fill(tmp_path)
    with serving(tmp_path) as server, chromium() as browser:
        with opened(browser, server.url) as tab:
            tab.open("profile", action="chat")
            with tab.page.expect_download() as download:
                tab.page.get_by_role("button", name="Download for speedscope").click()
            download.value.save_as(file := tmp_path / download.value.suggested_filename)
        with closing(browser.new_page()) as page:
            page.route("http*://**", lambda route: route.abort())
            page.goto(viewer)
            page.set_input_files("#file", file)
            expect(page).to_have_title("chat - speedscope")
            page.get_by_text("Sandwich").click()
            expect(page.get_by_role("row").filter(has_text="ann_search")).to_contain_text("(82%)")
