import os
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tailgate_server.access import Access
from tests.dashboard.browser import opened
from tests.server.callers import send
from tests.support.processes import environment, serving

READ, SEND = "a-token-that-reads", "a-token-that-sends"
EDIT = "a-token-that-edits"
FILE = """# Promised to sales.
[actions.ask]
p95 = "1s"  # for now

[[alerts]]
type = "webhook"
url = "http://127.0.0.1:9/a-key"
"""


@pytest.mark.slow
def test_behind_a_proxy_only_the_edit_token_saves_and_only_budgets(browser, tmp_path):
    def save(text, outcome):
        editor.fill(text)
        page.get_by_role("button", name="Save", exact=True).click()
        tab.shows(outcome, within=".st-key-editor")

    def offer(token):
        page.get_by_label("Edit token").fill(token)
        page.keyboard.press("Enter")

    file = tmp_path / "budgets.toml"
    file.write_text(FILE, newline="\r\n")
    (tmp_path / "private.txt").write_text("a private line")
    env = environment(TAILGATE_EDIT_TOKEN=EDIT)
    with (
        serving(tmp_path, "--allow-host", "proxy.example", env=env) as server,
        opened(browser, server.url) as tab,
    ):
        page = tab.page
        editor = page.get_by_role("textbox", name="budgets.toml")
        tab.open("setup", view="budgets", live="off")
        tab.shows("no traffic to propose")
        assert "a-key" not in page.content()
        offer(EDIT)
        expect(editor).to_have_value(FILE)

        save('include = ["private.txt"]\n' + FILE, "cannot be added to")
        assert "a private line" not in page.content()
        save(FILE + 'token_env = "HOME"', "would change alerts")
        save(FILE + '[retention]\nspans = "1s"', "would change retention")
        save(FILE.replace("p95", 'where = "nonsense >"\np95'), "is no condition on")
        offer(READ)
        save(edited := FILE.replace("1s", "2s"), "saving needs")
        assert file.read_text() == FILE
        offer(EDIT)
        save(edited, "Saved")
        assert file.read_bytes() == edited.replace("\n", "\r\n").encode()

        file.write_text(theirs := FILE.replace("1s", "3s"))
        save(FILE, "has changed meanwhile")
        assert file.read_text() == theirs
        assert "Traceback" not in server.log


@pytest.mark.parametrize(
    ("access", "host", "offered", "may"),
    [
        (Access(), "127.0.0.1", "", True),
        (Access(allowed_hosts=("proxy.example",)), "127.0.0.1", "", False),
        (Access(READ), "0.0.0.0", READ, False),
        (Access(READ, edit_token=EDIT), "0.0.0.0", READ, False),
        (Access(READ, edit_token=EDIT), "0.0.0.0", EDIT, True),
        (Access(edit_token=EDIT), "127.0.0.1", "", False),
    ],
)
def test_who_may_save(access, host, offered, may):
    assert access.may_edit(host, offered) is may


@pytest.mark.slow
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
        tab.follow("Edit budgets")
        tab.shows("seems better than it is", "be unclear")

        editor = page.get_by_role("textbox", name="budgets.toml")
        download = page.get_by_role("button", name="Download")
        editor.fill("[actions.ask]\nmax = 12")
        (tmp_path / "budgets.toml").write_text('window = "3h"')
        tab.shows("has changed on disk")  # the page has refreshed under the typing
        expect(editor).to_have_value("[actions.ask]\nmax = 12")
        page.get_by_role("button", name="Try it").click()
        tab.shows("has no unit")
        expect(download).to_be_disabled()
        editor.fill(edited := '[actions.ask]\nmax = "12ms"')
        page.get_by_role("button", name="Try it").click()
        tab.shows("1 would be breached")

        page.get_by_role("link", name="Collector health").click()  # beside its count of problems
        tab.shows("Spans waiting")
        tab.follow("Edit budgets")
        expect(editor).to_have_value(edited)
        with page.expect_download() as saved:
            download.click()
        assert saved.value.path().read_text() == edited
        page.get_by_role("button", name="Discard edits").click()
        expect(editor).to_have_value('window = "3h"')
        tab.follow("Start from a proposal")
        expect(editor).to_contain_text("Proposed from")
        tab.go("setup", view="budgets", start="proposal", where="duration_ms < 0")
        tab.shows("is left out here", "be unclear")
        tab.go("setup", view="budgets", start="proposal")
        run_snippet()
        tab.shows("More requests have arrived")
        tab.follow("Send traces")
        tab.shows("What to paste")
        tab.go("setup", view="budgets", start="proposal")
        expect(editor).to_contain_text("2 requests")
        assert "Traceback" not in server.log
