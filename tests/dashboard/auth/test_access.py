"""Who gets in, by token, password or OAuth, directly and through nginx."""

import json
import os
import re
import signal
import stat
import subprocess
import sys
import tempfile
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import psutil
import pytest
from playwright.sync_api import expect

from fiberscope.dashboard.auth.browser import opened_in_browser
from fiberscope.dashboard.auth.oauth import read_allowed
from fiberscope.errors import InputError
from fiberscope.labels.accounts import Accounts
from fiberscope.labels.store import LabelStore
from tests.dashboard.client import socket_opens, visitor
from tests.forked import Forked, serving
from tests.labels.paper import paper_workspace
from tests.services import nginx
from tests.serving import FIBERSCOPE, PATIENCE, free_port, give_name, wait_until

ROOT = Path(__file__).parents[3]
PASSWORD = "correct horse"
PATHS = ["", "inspect", "campaigns", "survey", "inspect/metadata", "static/js/bokeh.min.js", "x"]
UPGRADE = (
    "proxy_http_version 1.1; proxy_set_header Upgrade $http_upgrade; "
    'proxy_set_header Connection "upgrade";'
)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """Served as by default, with a random token."""
    env = {"FIBERSCOPE_TOKEN": "", "JUPYTERHUB_SERVICE_PREFIX": "/user/ana/"}
    with serving(paper_workspace(tmp_path_factory.mktemp("token")), env=env) as server:
        yield server


def refusal(workspace, *options, **env):
    """What `serve` says when it does not start."""
    words = [FIBERSCOPE, "serve", "-w", str(workspace.path), "--no-browser", *options]
    with tempfile.NamedTemporaryFile("r") as log:
        assert Forked(words, log, log, os.environ | env).wait(PATIENCE) == 1
        return log.read()


def comes_alive(page, url):
    """The form appears only once the websocket has answered."""
    failures = []
    page.on("response", lambda reply: reply.status >= 400 and failures.append(reply.url))
    page.goto(url)
    expect(page.get_by_role("heading", name="New campaign")).to_be_visible(timeout=PATIENCE * 1000)
    assert not failures


def test_by_default_it_listens_on_loopback_and_serves_nothing_without_the_token(served):
    sockets = psutil.Process(served.process.pid).net_connections()
    assert {s.laddr.ip for s in sockets if s.status == "LISTEN"} == {"127.0.0.1"}
    assert re.fullmatch(r"http://127.0.0.1:\d+/\?token=[0-9a-f]{48}", served.url)
    for path in PATHS:
        for query in ("", "?token=", "?token=wröng"):
            assert visitor().get(served.base + path + query).status_code == 403
    client = visitor()
    page = client.get(served.link("campaigns", new=1))
    assert (page.status_code, str(page.url)) == (200, f"{served.base}campaigns?new=1")
    assert socket_opens(page, client.cookies)
    assert not socket_opens(page, {})
    assert not socket_opens(page, dict.fromkeys(client.cookies, "0" * 64))


def test_the_token_and_its_cookie_stay_out_of_pages_and_logs(served):
    client, token = visitor(), served.url.partition("=")[2]
    page = client.get(served.link("campaigns"))
    assert re.search("HttpOnly.*SameSite=Lax", page.history[0].headers["Set-Cookie"])
    assert all(secret not in page.text for secret in (token, *client.cookies.values()))
    client.get(served.link("no-such-page"), headers={"Accept": "*/*"})
    assert served.log.read_text().count(token) == 2  # its own address, and JupyterHub's
    assert visitor().post(served.base + "campaigns", data={"token": token}).status_code == 200


def test_other_origins_are_refused_even_with_the_cookie(served):
    client = visitor()
    page = client.get(served.link("campaigns"))
    assert page.headers["Content-Security-Policy"] == "frame-ancestors 'self'"
    assert socket_opens(page, client.cookies, Origin=served.base.rstrip("/"))
    for origin in ("http://other.invalid", f"http://127.0.0.1:{served.port + 1}", "null"):
        assert not socket_opens(page, client.cookies, Origin=origin)
        assert client.get(page.url, headers={"Origin": origin}).status_code == 403
    assert client.get(served.base + "campaigns/autoload.js").status_code == 403
    for destination, status in (("iframe", 403), ("script", 403), ("document", 200)):
        headers = {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": destination}
        assert client.get(page.url, headers=headers).status_code == status


def test_it_works_with_no_flags_through_a_tunnel_and_under_jupyterhubs_prefix(served, page):
    port, query = free_port(), urlsplit(served.url).query
    prefix = f"/user/ana/proxy/{served.port}/"
    assert f"{prefix}?{query}" in served.log.read_text()
    passing = f"proxy_pass {served.base}; {UPGRADE} proxy_set_header Host"
    locations = {"/": "$http_host", prefix: "$http_host", "/portless/": "$host"}
    with nginx(port, "".join(f"location {k} {{ {passing} {v}; }}" for k, v in locations.items())):
        comes_alive(page, f"http://localhost:{port}/campaigns?{query}")  # as ssh -L shows it
        page.goto("about:blank")  # or it would reload by itself once nginx is back
    del locations["/"]  # so that a request that escapes the prefix fails
    with nginx(port, "".join(f"location {k} {{ {passing} {v}; }}" for k, v in locations.items())):
        for path in locations:
            comes_alive(page, f"http://127.0.0.1:{port}{path}campaigns?{query}")
            page.get_by_role("link", name="+ New campaign").click()
            expect(page).to_have_url(f"http://127.0.0.1:{port}{path}campaigns?new=1")
            page.wait_for_load_state()
    paths = {cookie["path"] for cookie in page.context.cookies() if cookie["domain"] == "127.0.0.1"}
    assert paths == {path.rstrip("/") for path in locations}


def test_a_port_in_use_is_one_clear_line(served, workspace):
    message = f"error: Port {served.port} is in use: choose another with --port\n"
    assert refusal(workspace, "--port", str(served.port)) == message


def test_the_browser_is_given_a_private_file_rather_than_the_token(tmp_path, monkeypatch):
    opened = []
    monkeypatch.setenv("DISPLAY", ":0")
    monkeypatch.setattr("webbrowser.open", opened.append)
    with opened_in_browser("http://127.0.0.1/?token=secret", tmp_path):
        [file] = tmp_path.iterdir()
        assert wait_until(lambda: opened, "the browser") == [file.as_uri()]
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
        assert "token=secret" in file.read_text()
    assert not file.exists()


def test_the_users_command_keeps_only_hashes(command, store, workspace):
    accounts = Accounts(store.database)
    command("users", "add", "Ana", typed=f"{PASSWORD}\n")
    made_up = command("users", "add", "ben", "--generate").split()[-1]
    assert command("users", "list").split() == ["Ana", "ben"]
    assert [accounts.verify(name, PASSWORD) for name in ("ana", "ben")] == ["Ana", None]
    secret = accounts.sign_in(accounts.verify("ben", made_up))
    stored = (workspace.path / "labels.sqlite").read_bytes()
    assert all(text.encode() not in stored for text in (PASSWORD, made_up, secret))
    command("users", "password", "ben", "--generate")
    assert accounts.signed_in(secret) is None
    for words, message in ((["add", "ANA"], "already has"), (["add", "chen"], "needs 10 to")):
        with pytest.raises(InputError, match=message):
            command("users", *words, typed="short\n")
    with pytest.raises(InputError, match="--lead: Ana, ben"):
        command("campaign", "create", "c", "--random", 5)


def host(workspace, **settings):
    """The environment of a Procfile host, but on loopback."""
    path = f"{Path(FIBERSCOPE).parent}{os.pathsep}{os.environ['PATH']}"
    own = {"FIBERSCOPE_WORKSPACE": str(workspace.path), "FIBERSCOPE_ADDRESS": "127.0.0.1"}
    return own | {"PATH": path, "PORT": str(free_port())} | settings


HONCHO = [sys.executable, "-m", "honcho", "--app-root", str(ROOT), "--no-colour", "start"]


def test_the_procfile_does_not_start_with_labels_on_a_disk_that_is_wiped(workspace):
    assert "serve --hosted" in (ROOT / "Procfile").read_text()
    assert "set DATABASE_URL" in refusal(workspace, "--hosted", **host(workspace))
    assert not (workspace.path / "labels.sqlite").exists()


def test_the_procfile_serves_accounts_from_postgresql(workspace, postgres, page):
    env = host(workspace, DATABASE_URL=postgres.new_database())
    with (
        serving(workspace, env=env, command=HONCHO, start=subprocess.Popen) as server,
        closing(LabelStore(workspace, env["DATABASE_URL"])) as store,
    ):
        assert server.url == f"http://127.0.0.1:{env['PORT']}/"
        assert "no accounts yet" in visitor().get(server.url).text
        accounts = Accounts(store.database)
        accounts.add("Lea", PASSWORD)
        assert {visitor().get(server.base + path).status_code for path in PATHS} == {403}

        page.set_default_timeout(PATIENCE * 1000)
        give_name(page, "eve")  # the account overrules this
        page.goto(server.link("campaigns"))
        for password in ("not the password", PASSWORD):
            page.get_by_label("Name").fill("lea")
            page.get_by_label("Password").fill(password)
            page.get_by_role("button", name="Sign in").click()
        page.get_by_role("button", name="Start campaign").click()
        page.get_by_role("link", name="Inspect your 150").wait_for()
        assert [campaign.lead for campaign in store.campaigns()] == ["Lea"]
        assert not (workspace.path / "labels.sqlite").exists()

        accounts.remove("lea")  # which also closes her open page
        page.get_by_role("heading", name="Sign in").wait_for()


def test_passwords_behind_a_proxy_that_hides_the_host_and_keeps_its_prefix(workspace, store):
    for name in ("ana", "ben"):
        Accounts(store.database).add(name, PASSWORD)
    port, own = free_port(), free_port()
    origin = f"http://127.0.0.1:{port}"
    with (
        serving(workspace, "--url", f"{origin}/vi", port=own) as server,
        nginx(port, f"location /vi {{ proxy_pass http://127.0.0.1:{own}; {UPGRADE} }}"),
    ):
        ana, ben, url = visitor(), visitor(), server.link("campaigns")
        page = ana.post(url, data={"name": "ana", "password": PASSWORD}, headers={"Origin": origin})
        assert socket_opens(page, ana.cookies, Origin=origin)
        form = {"name": "ben", "password": PASSWORD}
        assert ben.post(url, data=form, headers={"Origin": "http://other.invalid"}).is_error
        assert ben.post(url, data=form).is_success
        assert not socket_opens(page, ben.cookies, Origin=origin), "a session has one owner"

        kept = dict(ana.cookies)
        assert "Signed out" in ana.get(server.link("logout")).text
        assert visitor(cookies=kept).get(url).status_code == 403
        wrong = {"name": "<b>eve", "password": "guess"}
        replies = [visitor().post(url, data=wrong) for _ in range(11)]
        assert [reply.status_code for reply in replies] == [403] * 10 + [429]
        assert "<b>eve" not in replies[0].text
        os.kill(server.process.pid, signal.SIGINT)
        assert server.process.wait(PATIENCE) == 0


class Provider(BaseHTTPRequestHandler):
    """An OAuth provider that vouches for whoever is named in the request's X-Person header."""

    def do_GET(self):
        query = {name: value for name, [value] in parse_qs(urlsplit(self.path).query).items()}
        if self.path.startswith("/authorize"):
            back = f"{query['redirect_uri']}?code={self.headers['X-Person']}&state={query['state']}"
            self.answer(302, {}, Location=back)
        else:
            self.answer(200, {"email": self.headers["Authorization"].split()[1]})

    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        self.answer(200, {"access_token": form["code"][0]})

    def answer(self, status, body, **headers):
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


def test_no_stray_word_of_the_list_is_let_in(tmp_path):
    (team := tmp_path / "team").write_bytes(
        b"\xef\xbb\xbf# the team\r\nana; ben # on leave\r\n\r\n"
    )
    assert read_allowed(f"@{team}") == read_allowed("ana, ben,") == ["ana", "ben"]
    with pytest.raises(InputError, match="not 'Ana Smith'"):
        read_allowed("Ana Smith, ben")


def test_oauth_lets_in_only_those_on_the_list(workspace, tmp_path):
    provider = ThreadingHTTPServer(("127.0.0.1", 0), Provider)
    threading.Thread(target=provider.serve_forever, daemon=True).start()
    home = f"http://127.0.0.1:{provider.server_port}"
    settings = {"PROVIDER": "generic", "KEY": "key", "SECRET": "secret"}
    settings |= {f"{step.upper()}_URL": f"{home}/{step}" for step in ("authorize", "token", "user")}
    env = {f"PANEL_OAUTH_{name}": value for name, value in settings.items()}
    (tmp_path / "team").write_text("ana@example.org\nben@example.org\n")
    with provider, serving(workspace, "--allow", f"@{tmp_path}/team", env=env) as server:
        ana, eve = (
            visitor(headers={"Accept": "text/html", "X-Person": f"{name}@example.org"})
            for name in ("Ana", "eve")
        )
        page = ana.get(server.link("campaigns", new=1))
        assert (page.status_code, str(page.url)) == (200, server.link("campaigns", new=1))
        assert ">ana@example.org<" in page.text
        assert socket_opens(page, ana.cookies)
        assert len(ana.cookies) == 1
        refused = eve.get(server.link("campaigns"))
        assert (refused.status_code, "not on this dashboard" in refused.text) == (403, True)
        assert not socket_opens(page, eve.cookies)
        assert visitor().get(server.link("login", code="ana@example.org")).status_code == 401
        provider.shutdown()

    assert "list who may with --allow" in refusal(workspace, **env)
