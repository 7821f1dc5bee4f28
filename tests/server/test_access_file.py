import os
import time

import httpx
import pytest

from tailgate_analysis import TailgateError
from tailgate_server.access import AccessFile, Right, configured, file
from tailgate_server.http.oidc import _groups
from tailgate_server.http.sign_in_page import local_link
from tests.server.callers import ask, bearer, export, send
from tests.support.processes import environment, serving

ROLES = ("ingest", "viewer", "sql", "editor")
SECRET, OLD = "hush-0123456789abcdef", "old-0123456789abcdef"
OIDC = f'[oidc]\nissuer = "https://id.example"\nclient_id = "t"\nclient_secret = "{SECRET}"\n'


def token(name, role):
    return f'[tokens.{name}]\nrole = "{role}"\ntoken = "{name}-{SECRET}"\n'


@pytest.fixture(scope="module")
def named(tmp_path_factory):
    folder = tmp_path_factory.mktemp("named")
    (folder / "access.toml").write_text("".join(token(role, role) for role in ROLES))
    options = "--no-dashboard", "--access", "access.toml", "--public-url", "https://a.example/t"
    with serving(folder, *options, env=environment(TAILGATE_TOKEN=OLD)) as server:
        yield server
    assert SECRET not in server.log


@pytest.mark.parametrize(
    ("offered", "sends", "scrapes", "queries"),
    [
        (f"ingest-{SECRET}", 200, 403, 403),
        (f"viewer-{SECRET}", 403, 200, 403),
        (f"sql-{SECRET}", 403, 200, 200),
        (f"editor-{SECRET}", 403, 200, 200),
        (OLD, 200, 200, 200),
        (SECRET, 401, 401, 401),
    ],
)
def test_each_role_opens_only_its_own_doors(named, offered, sends, scrapes, queries):
    headers = bearer(offered) | {"x-tailgate-role": "editor"}
    assert send(named, headers=headers).status_code == sends
    assert (export(named, token=offered) == "OK") == (sends == 200)
    assert httpx.get(f"{named.url}/t/metrics", headers=headers, timeout=60).status_code == scrapes
    assert ask(named, headers=headers).status_code == queries
    prefixed = httpx.post(
        f"{named.url}/t/api/query", json={"sql": "SELECT 1"}, headers=headers, timeout=60
    )
    assert prefixed.status_code == queries


def test_a_token_is_rotated_without_a_gap_and_a_broken_edit_changes_nothing(
    tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(file, "_READ_EVERY_S", 0)
    monkeypatch.setattr(file, "_WRITTEN_WITHIN_S", 30)
    (path := tmp_path / "access.toml").write_text(first := token("a", "ingest"))
    access, second = configured((), (), None, None, path), token("b", "ingest")
    for text, senders in (
        (first + second, "ab"),
        ("", "ab"),
        (f"token = {SECRET}", "ab"),
        (second, "b"),
        ("# none", ""),
    ):
        path.write_text(text)
        assert (
            "".join(n for n in "ab" if access.caller(f"Bearer {n}-{SECRET}".encode()).may_send)
            == senders
        )
    for text, age_s in ((first, 0), ("", 60)):
        path.write_text(text)
        os.utime(path, (time.time() - age_s,) * 2)
        assert bool(access.tokens()) == bool(text)
    assert "line 1: not TOML" in caplog.text
    assert SECRET not in caplog.text
    assert not access.may_edit("127.0.0.1", "")


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("", "lets nobody in"),
        (f"[tokens.a]\ntoken = “{SECRET}”", "line 2: not TOML"),
        (f'[tokens.a]\ntoken = "{SECRET}"', "tokens.a: lacks role"),
        (f'[tokens.a]\ntoken = "{SECRET}"\nrole = "{SECRET}"', "is no role"),
        (f'[tokens]\na = "{SECRET}"', "expected a table"),
        ('[tokens.a]\ntoken = "short"\nrole = "sql"', "16 or more"),
        (
            token("a", "sql") + token("a", "viewer").replace("tokens.a", "tokens.b"),
            "same token as a",
        ),
        ('tokens.a = { role = "sql", token = "${TAILGATE_APP_TOKEN}" }', "is a placeholder"),
        (OIDC, "gives no group a role"),
        (OIDC + "editors = ['a']", "did you mean editor?"),
        (OIDC.replace("https", "http") + "sql = 'a'", "in the clear"),
    ],
)
def test_a_mistake_is_named_without_its_secret(tmp_path, text, advice):
    (path := tmp_path / "access.toml").write_text(text, "utf-8")
    with pytest.raises(TailgateError, match=advice) as raised:
        AccessFile(path)
    assert SECRET not in str(raised.value)


def test_groups_give_their_highest_role(tmp_path):
    text = f'{OIDC}viewer = "*"\neditor = ["b"]\nsql = ["a", "b"]\ngroups_claim = "realm.roles"'
    (path := tmp_path / "access.toml").write_text(text)
    provider = AccessFile(path).provider
    for claim, right in ((["a", "b"], "EDITOR"), ("a", "SQL"), ("ab", "VIEWER"), ({}, "VIEWER")):
        assert provider.right_of(_groups({"realm": {"roles": claim}}, provider)) is Right[right]


@pytest.mark.parametrize("asked", ["//x.example", "/\\x.example", "/\t/x.example", " //x.example"])
def test_no_link_leads_off_the_host(asked):
    assert local_link(configured((), (), None, None), asked) == "/x.example"


def test_the_public_address_is_taken_as_typed_or_refused():
    access = configured((), (), None, None, None, " HTTPS://Tools.example:443/Lat/ency/ ")
    assert (access.public_url, access.prefix) == ("https://tools.example/Lat/ency", "/Lat/ency")
    for typed in ("tools.example/t", "https://a.example/t?x", "https://a.example/../t", "ftp://a"):
        with pytest.raises(TailgateError, match="--public-url"):
            configured((), (), None, None, None, typed)
