"""Without accounts: who a visitor is, and the token that a workspace keeps."""

import getpass
import stat

from playwright.sync_api import expect

from fiberscope.campaigns import campaigns, samples
from fiberscope.dashboard.auth.tokens import kept_token
from tests.dashboard.client import visitor
from tests.forked import serving


def test_a_campaign_makes_the_page_ask_a_name_and_no_link_gives_one(workspace, store, page):
    login, field = getpass.getuser(), page.locator("#inspector")
    with serving(workspace) as server:
        page.goto(server.link("campaigns", inspector="ana"))
        expect(field).to_have_value(login)

        sample = samples.selection_sample(workspace.table()[:5])
        campaigns.create_campaign(store, "c", sample, lead=login, inspectors=["ana", "Zoë; <b>"])
        for path in ("", "inspect", "quasars", "survey", "campaigns"):
            for accept in ("text/html", "*/*"):
                reply = visitor(headers={"Accept": accept}).get(server.link(path, inspector=login))
                assert "Who is inspecting?" in reply.text
        assert visitor().post(server.base, data={"name": login}).status_code == 403

        page.goto(server.link("campaigns", inspector="ana"))
        for typed in ("  ", " Zoë;  <b> "):
            page.get_by_label("Your name").fill(typed)
            page.get_by_role("button", name="Continue").click()
        expect(field).to_have_value("Zoë; <b>")
        expect(page).to_have_url(f"{server.base}campaigns?inspector=ana")
        page.goto(server.link("survey", inspector=login))
        expect(field).to_have_value("Zoë; <b>")

        with page.expect_navigation():
            field.fill("ana")
            field.press("Enter")
        expect(field).to_have_value("ana")
        assert [c["value"] for c in page.context.cookies() if "inspector" in c["name"]] == ["ana"]


def test_a_token_is_kept_only_while_it_is_private(tmp_path):
    path = tmp_path / "token"
    first = kept_token(path)
    assert (kept_token(path), stat.S_IMODE(path.stat().st_mode)) == (first, 0o600)
    assert kept_token(tmp_path / "another") != first

    path.chmod(0o640)
    second = kept_token(path)
    assert second != first
    assert (kept_token(path), stat.S_IMODE(path.stat().st_mode)) == (second, 0o600)

    path.write_text("short")
    assert len(kept_token(path)) == 48


def test_a_colleagues_token_is_neither_used_nor_replaced(tmp_path, monkeypatch):
    path = tmp_path / "token"
    theirs = kept_token(path)
    monkeypatch.setattr("os.getuid", lambda: path.stat().st_uid + 1)
    assert kept_token(path) != theirs
    assert path.read_text() == theirs
