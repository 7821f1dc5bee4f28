import os
import subprocess
import sys

from playwright.sync_api import expect

from tests.dashboard.browser import opened
from tests.server.callers import send
from tests.support.processes import environment, serving

READ, SEND = "a-token-that-reads", "a-token-that-sends"


def test_the_pasted_snippet_arrives_and_an_edit_outlives_the_refresh(browser, tmp_path):
    def run_snippet():
        command = f'{headers.replace("YOUR_TOKEN", SEND)}; "$0" -c "$1"'
        arguments = ["sh", "-c", command, sys.executable, application]
        subprocess.run(arguments, env=environment(), cwd=os.sep, check=True, timeout=60)

    tokens = environment(TAILGATE_TOKEN=READ, TAILGATE_INGEST_TOKEN=SEND)
    with serving(tmp_path, env=tokens) as server, opened(browser, server.url) as tab:
        page = tab.page
        tab.open("setup")
        page.locator("input[type=password]").fill(READ)
        page.keyboard.press("Enter")
        tab.shows("No spans have arrived yet", "TAILGATE_INGEST_TOKEN", server.otlp_http_url)
        assert READ not in page.content() and SEND not in page.content()
        _, headers, application = page.locator(".snippet pre").all_inner_texts()
        page.context.grant_permissions(["clipboard-read"])
        page.get_by_role("button", name="Copy").last.click()
        assert page.evaluate("navigator.clipboard.readText()").strip() == application
        assert send(server).status_code == 401
        tab.shows("Refused 1 export without a valid token")
        run_snippet()
        tab.shows("Spans are arriving from 1 service")
        tab.follow("Check instrumentation")
        tab.shows("There is no release label", "service.version")
        tab.follow("Propose budgets")
        tab.shows("seems better than it is", "be unclear")

        editor = page.get_by_role("textbox", name="budgets.toml")
        download = page.get_by_role("button", name="Download budgets.toml")
        editor.fill("[actions.ask]\nmax = 12")
        (tmp_path / "budgets.toml").write_text('window = "3h"')
        tab.shows("That file exists")  # the page has refreshed under the typing
        expect(editor).to_have_value("[actions.ask]\nmax = 12")
        page.get_by_role("button", name="Try it").click()
        tab.shows("has no unit")
        expect(download).to_be_disabled()
        editor.fill(edited := '[actions.ask]\nmax = "12ms"')
        page.get_by_role("button", name="Try it").click()
        tab.shows("1 would be breached")

        page.get_by_role("link", name="Collector health").click()  # beside its count of problems
        tab.shows("Spans waiting")
        tab.follow("Propose budgets")
        expect(editor).to_have_value(edited)
        with page.expect_download() as saved:
            download.click()
        assert saved.value.path().read_text() == edited
        page.get_by_role("button", name="Discard edits").click()
        expect(editor).to_contain_text("Proposed from")
        assert "Traceback" not in server.log
