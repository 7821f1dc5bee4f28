import ssl
import subprocess
import sys

import httpx
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect as open_websocket

from tailgate_analysis import TailgateError, connect
from tailgate_server.access import Access
from tailgate_server.http.sign_in import SignIn, signed
from tests.dashboard.browser import chromium, opened
from tests.server.callers import ask, bearer, export, send
from tests.support.otlp import as_json, otlp_spans
from tests.support.processes import environment, serving, tailgate

READ, INGEST = "read-0123456789abcdef", "ingest-0123456789abcdef"
TOKENS = {"TAILGATE_TOKEN": READ, "TAILGATE_INGEST_TOKEN": INGEST}
SHOP = "https://shop.example"


@pytest.fixture(scope="module")
def public(tmp_path_factory):
    folder = tmp_path_factory.mktemp("public")
    with serving(folder, "--host", "0.0.0.0", env=environment(**TOKENS)) as server:
        yield server
    assert READ not in server.log
    assert INGEST not in server.log


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    options = "--allow-host", "Proxy.example", "--cors-origin", f"{SHOP}:443/"
    with serving(tmp_path_factory.mktemp("local"), *options) as server:
        yield server


def socket_opens(server, **headers):
    url = server.url.replace("http", "ws") + "/_stcore/stream"
    try:
        with open_websocket(url, additional_headers=headers, proxy=None, open_timeout=60):
            return True
    except InvalidStatus:
        return False


def run_sdk(arguments, **variables):
    code = f"import tailgate\ntailgate.init({arguments})\ntailgate.action('a')(lambda: 0)()"
    subprocess.run([sys.executable, "-c", code], env=environment(**variables), check=True)


@pytest.mark.parametrize(
    ("options", "variables", "named"),
    [
        ("--host 0.0.0.0", {}, "TAILGATE_TOKEN"),
        ("--host 0.0.0.0", {"TAILGATE_TOKEN": "short"}, "TAILGATE_TOKEN"),
        ("--host 0.0.0.0", TOKENS | {"TAILGATE_INGEST_TOKEN": "short"}, "set TAILGATE_INGEST"),
        ("", {"TAILGATE_INGEST_TOKEN": INGEST}, "TAILGATE_TOKEN"),
        ("", {"TAILGATE_TOKEN": "two words"}, "ASCII"),
        ("--cors-origin *", {}, "--cors-origin"),
        ("--tls-cert cert.pem", {}, "--tls-key"),
        ("--tls-cert cert.pem --tls-key key.pem", {}, "No such file"),
    ],
)
def test_unsafe_settings_get_one_line(cli, tmp_path, monkeypatch, options, variables, named):
    monkeypatch.setattr("tailgate_cli.commands.serving._stop_signal", lambda: None)
    for name in TOKENS:
        monkeypatch.setenv(name, variables.get(name, ""))
    result = cli("serve", *options.split())
    assert (result.code, len(result.err.splitlines())) == (2, 1)
    assert named in result.err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("token", "ingests", "reads"),
    [(None, 401, 401), (READ[:-1], 401, 401), (INGEST, 200, 403), (READ, 200, 200)],
)
def test_each_token_opens_only_its_own_doors(public, token, ingests, reads):
    headers = bearer(token)
    assert send(public, headers=headers).status_code == ingests
    assert export(public, token=token) == ("OK" if ingests == 200 else "UNAUTHENTICATED")
    assert ask(public, headers=headers).status_code == reads
    for url in (public.url, public.otlp_http_url):
        assert httpx.get(f"{url}/metrics", headers=headers, timeout=60).status_code == reads
    assert socket_opens(public, **headers) == (reads == 200)
    assert httpx.get(public.url, headers=headers).is_success == (reads == 200)
    health = httpx.get(f"{public.otlp_http_url}/healthz", headers=headers).json()
    assert (health == {"status": "ok"}) == (reads != 200)
    assert httpx.post(f"{public.url}/api/import", headers=headers).status_code in (401, 403)


def test_commands_beside_the_store_need_no_token_and_others_do(public):
    (public.folder / "t.json").write_bytes(as_json(otlp_spans([7], action="imported")))
    assert tailgate("import", "t.json", cwd=public.folder).returncode == 0
    sql = "SELECT duration_ms FROM requests WHERE action = 'imported'"
    assert public.sql(sql) == connect(url=public.url, token=f"{READ}\n").sql(sql).rows() == [(7,)]
    with pytest.raises(TailgateError, match="TAILGATE_TOKEN"):
        connect(url=public.url, token="wrong").sql(sql)


def test_the_sdk_sends_the_token(public):
    run_sdk(f"service='argument', endpoint={public.otlp_http_url!r}, headers={bearer(INGEST)}")
    run_sdk(
        "service='variable'",
        OTEL_EXPORTER_OTLP_ENDPOINT=public.otlp_http_url,
        OTEL_EXPORTER_OTLP_HEADERS=f"authorization=Bearer%20{INGEST}",
    )
    assert {("argument",), ("variable",)} <= set(public.sql("SELECT service FROM requests"))


@pytest.mark.slow
def test_signing_in_returns_to_the_link(public):
    send(public, headers=bearer(INGEST))
    with chromium() as browser, opened(browser, public.url) as tab:
        tab.open("sql", q="SELECT 42 AS answer")
        for token in (INGEST, READ):
            tab.page.get_by_label("Token").fill(token)
            tab.page.get_by_role("button", name="Sign in").click()
            if token == INGEST:
                assert "does not open" in tab.page.get_by_role("alert").inner_text()
        tab.page.get_by_role("button", name="Run").click()
        tab.shows("1 row in")
        assert "answer" in tab.page.url
        (cookie,) = (one for one in tab.page.context.cookies() if "tailgate" in one["name"])
    assert (cookie["httpOnly"], cookie["sameSite"]) == (True, "Lax")
    assert READ not in cookie["value"]
    signed_in = f"{cookie['name']}={cookie['value']}"
    assert socket_opens(public, cookie=signed_in)
    assert not socket_opens(public, cookie=signed_in, origin="http://127.0.0.1:1")
    assert not socket_opens(public, cookie=signed_in.replace("=", "=9"))


def test_signing_in_never_leaves_the_host(public):
    response = httpx.post(f"{public.url}//other.example/x?a=1", data={"token": READ})
    assert response.headers["location"] == "/other.example/x?a=1"


def test_a_cookie_ends_with_its_date_or_its_token():
    def scope(value):
        return {"type": "http", "headers": [(b"cookie", f"tailgate-1={value}".encode())]}

    sign_in, later = SignIn(Access(READ, INGEST), 1), str(2**40)
    assert sign_in.caller(scope(signed(READ, later))).right
    for other in (signed(READ, "1"), signed(INGEST, later), signed("another", later), "x.é"):
        assert not sign_in.caller(scope(other)).right


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "rebound.example"}, 403),
        ({"host": "rebound.example", "origin": "http://rebound.example"}, 403),
        ({"origin": "https://other.example"}, 403),
        ({"origin": "http://127.0.0.1:1"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "cross-site", "sec-fetch-mode": "no-cors"}, 403),
        ({"host": "localhost:9", "origin": "http://localhost:9"}, 200),
        ({"host": "[::1]:9"}, 200),
        ({"host": "proxy.example:8443"}, 200),
        ({"origin": "https://proxy.example"}, 200),
    ],
)
def test_a_foreign_page_can_neither_read_nor_write(local, headers, status):
    assert send(local, headers=headers).status_code == status
    assert ask(local, headers=headers).status_code == status
    for url in (local.url, f"{local.otlp_http_url}/healthz"):
        assert httpx.get(url, headers=headers).status_code == status
    if "host" not in headers:
        assert socket_opens(local, **headers) == (status == 200)


def test_cors_opens_ingest_alone(local):
    asking = {"origin": SHOP, "access-control-request-method": "POST"}
    for response in (
        httpx.options(f"{local.otlp_http_url}/v1/traces", headers=asking),
        send(local, headers={"origin": SHOP}),
    ):
        assert (response.status_code, response.headers["access-control-allow-origin"]) == (
            200,
            SHOP,
        )
    assert ask(local, headers={"origin": SHOP}).status_code == 403
    assert httpx.get(f"{local.otlp_http_url}/metrics", headers={"origin": SHOP}).status_code == 403


def test_no_framing_and_no_forms(local):
    assert httpx.get(local.url).headers["x-frame-options"] == "DENY"
    assert ask(local, headers={"content-type": "text/plain"}).status_code == 415


@pytest.mark.slow
def test_tls_covers_all_three_ports(tmp_path):
    make = (
        "openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test "
        "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    )
    subprocess.run(make.split(), cwd=tmp_path, check=True, capture_output=True)
    options = "--no-dashboard", "--tls-cert", "cert.pem", "--tls-key", "key.pem"
    with serving(tmp_path, *options, env=environment(**TOKENS)) as server:
        grpc_url = f"https://{server.otlp_grpc_address}"
        for protocol, url in (("http/protobuf", server.otlp_http_url), ("grpc", grpc_url)):
            run_sdk(
                f"endpoint={url!r}, protocol={protocol!r}, headers={bearer(INGEST)}",
                OTEL_EXPORTER_OTLP_CERTIFICATE=str(tmp_path / "cert.pem"),
            )
        assert server.sql("SELECT count(*) FROM requests") == [(2,)]
        assert export(server, token=READ) == "UNAVAILABLE"
        trust = ssl.create_default_context(cafile=tmp_path / "cert.pem")
        assert httpx.get(f"{server.url}/metrics", verify=trust).status_code == 401
