"""Behind nginx with TLS and a path prefix, signed in by a real OpenID provider."""

import json
import ssl
from contextlib import ExitStack, contextmanager

import httpx
import pytest
from playwright.sync_api import expect

from tailgate_analysis import connect
from tailgate_demo.processes import free_ports
from tests.dashboard.browser import Tab, chromium
from tests.dashboard.stores import fill
from tests.deploy.programs import HERE, adapted, listening, npm_package, output_of, program
from tests.server.callers import bearer
from tests.support.otlp import as_json, otlp_spans
from tests.support.processes import serving

pytestmark = pytest.mark.slow

SECRET, INGEST, SQL = "client-0123456789abcdef", "ingest-0123456789abcdef", "sql-0123456789abcdef"
ACCESS = f"""
tokens.app = {{ role = "ingest", token = "{INGEST}" }}
tokens.ci = {{ role = "sql", token = "{SQL}" }}
[oidc]
issuer = "ISSUER"
client_id = "tailgate"
client_secret = "{SECRET}"
viewer = ["support", "interns"]
sql = ["engineering"]
editor = ["sre"]
"""
NGINX = """
daemon off; master_process off; pid nginx.pid; events {}
http {
  access_log off; client_body_temp_path body; proxy_temp_path proxy; include site.conf;
  fastcgi_temp_path other; uwsgi_temp_path other; scgi_temp_path other;
}
"""


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    nginx, node, folder = program("nginx"), program("node"), tmp_path_factory.mktemp("team")
    npm_package("oidc-provider")
    proxy, provider = free_ports(2)
    public = f"https://localhost:{proxy}/tailgate"
    fill(folder)
    (folder / "access.toml").write_text(ACCESS.replace("ISSUER", f"http://127.0.0.1:{provider}/"))
    (folder / "nginx.conf").write_text(NGINX)
    make = (
        "openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test "
        "-addext subjectAltName=DNS:localhost -keyout key.pem -out cert.pem"
    )
    output_of(*make.split(), cwd=folder)
    with ExitStack() as stack:
        options = "--access", "access.toml", "--public-url", f"{public}/"
        server = stack.enter_context(serving(folder, *options))
        changes = {"listen 443": f"listen 127.0.0.1:{proxy}", "/etc/ssl/tailgate": folder}
        changes |= {
            "http://127.0.0.1:8501": server.url,
            "http://127.0.0.1:4318": server.otlp_http_url,
        }
        adapted("nginx.conf", folder / "site.conf", changes)
        stack.enter_context(
            listening(proxy, folder, nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr")
        )
        script = HERE / "provider.js", provider, SECRET, f"{public}/sign-in/callback"
        stack.enter_context(listening(provider, folder, node, *script))
        server.public, server.browser = public, stack.enter_context(chromium())
        yield server
    assert SECRET not in server.log
    assert "Traceback" not in server.log


@contextmanager
def signed_in(team, group, path="", **parameters):
    with team.browser.new_context(ignore_https_errors=True) as context:
        tab = Tab(page := context.new_page(), team.public)
        tab.open(path, **parameters)
        tab.follow("Use single sign-on")
        page.fill("[name=login]", group)
        page.fill("[name=password]", "any")
        page.get_by_role("button", name="Sign-in").click()
        page.get_by_role("button", name="Continue").click()
        yield tab


def test_a_viewer_returns_to_the_link_reads_downloads_and_signs_out(team):
    with signed_in(team, "support", "action", action="chat", tab="split") as tab:
        tab.shows("What slow requests have in common")
        tab.page.get_by_role("link", name="200 →").first.click()
        tab.shows("1 to 50 of 200 requests")
        assert tab.page.url.startswith(f"{team.public}/requests?")
        for page, asked in (("sql", {}), ("requests", {"where": "(SELECT true)"})):
            tab.go(page, **asked)
            tab.shows("your role is viewer")
        tab.go("setup", view="budgets")
        tab.shows("needs the role sql")
        assert tab.page.request.post(f"{team.public}/api/query").status == 403
        tab.go("")
        with tab.page.expect_download() as download:
            tab.page.get_by_role("button", name="Download report").click()
        assert "1 of 2 actions is over budget" in download.value.path().read_text("utf-8")
        (cookie,) = (one for one in tab.page.context.cookies() if one["name"].endswith("-user"))
        assert (cookie["path"], cookie["secure"], cookie["httpOnly"]) == ("/tailgate", True, True)
        tab.follow("Sign out")
        expect(tab.page.get_by_text("Use single sign-on")).to_be_visible()


@pytest.mark.parametrize(
    ("group", "outcome"), [("engineering", "Not saved"), ("sre", "Saved, and")]
)
def test_only_an_editor_saves_and_the_log_names_them(team, group, outcome):
    with signed_in(team, group, "sql") as tab:
        tab.shows("rows in")
        tab.go("setup", view="budgets")
        editor = tab.page.get_by_role("textbox", name="budgets.toml")
        expect(editor).not_to_be_empty()
        editor.fill(editor.input_value().replace('"1s"', '"2s"'))
        editor.blur()
        tab.shows("Edited, and not saved")
        tab.page.get_by_role("button", name="Save").click()
        tab.shows(outcome)
        if group == "sre":
            tab.shows("sre@example.com")
            edit = json.loads((team.folder / "budgets.toml.log").read_text())
            assert edit["changes"] == ['-p95 = "1s"', '+p95 = "2s"']
        else:
            assert not (team.folder / "budgets.toml.log").exists()


def test_no_group_no_entry_and_an_open_tab_loses_a_role_that_is_taken_away(team):
    with signed_in(team, "sales") as tab:
        expect(tab.page.get_by_role("alert")).to_contain_text("sales@example.com is in no group")
    with signed_in(team, "interns", "setup") as tab:
        tab.shows("What to paste")
        access = team.folder / "access.toml"
        access.write_text(access.read_text().replace(', "interns"', ""))
        expect(tab.page.get_by_text("Use single sign-on")).to_be_visible()


def test_spans_and_commands_pass_through_the_proxy(team, monkeypatch):
    trust = ssl.create_default_context(cafile=team.folder / "cert.pem")
    headers = bearer(INGEST) | {"content-type": "application/json"}
    body = as_json(otlp_spans([7], action="proxied"))
    with httpx.Client(verify=trust, base_url=team.public, timeout=60) as client:
        assert client.post("/v1/traces", content=body, headers=headers).status_code == 200
        forged = client.get("/sign-in/callback?code=x&state=y")
        assert (forged.status_code, "not begun in this browser" in forged.text) == (401, True)
    monkeypatch.setenv("SSL_CERT_FILE", str(team.folder / "cert.pem"))
    found = connect(url=team.public, token=SQL).requests("proxied")
    assert found["duration_ms"].to_list() == [7]
