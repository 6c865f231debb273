"""Labels made through the real server outlast its death, a crowd, and its database's."""

import asyncio
import random
import re
from contextlib import closing, suppress
from itertools import count, cycle

import pytest
from playwright.sync_api import expect
from tornado.websocket import WebSocketClosedError

from fiberscope.campaigns import campaigns, samples
from fiberscope.dashboard.inspect.navigator import token
from fiberscope.labels.accounts import Accounts
from fiberscope.labels.label import VERDICTS, Label
from fiberscope.labels.store import LabelStore
from tests.dashboard.client import Channel, connect, run, visitor
from tests.forked import serving
from tests.samples import quick_workspace, write_tile
from tests.serving import PATIENCE, give_name, named


@pytest.fixture
def workspace(tmp_path):
    """Twelve spectra that can be viewed."""
    write_tile(tmp_path / "data")
    return quick_workspace(tmp_path / "workspace", tmp_path / "data")


def start_campaign(store, team):
    sample = samples.selection_sample(store.workspace.table())
    campaigns.create_campaign(store, "c", sample, lead="lea", inspectors=team, views=len(team))
    return list(sample.strata)


async def send_label(channel, key, label):
    """Whether the server confirmed it."""
    shown = {"spectrum": token(key), "fields": [["comment", label.comment], ["spectype", ""]]}
    reply = await channel.ask("label", {"verdict": label.verdict}, shown)
    if reply is not None:  # the verdict may be the one that the spectrum had
        assert re.search(f"(Saved {label.verdict} on|No change to) {key.targetid}", reply)
    return reply is not None


def test_fifty_kills_at_random_moments_lose_no_confirmed_label(workspace, store):
    keys, numbers, rng = cycle(start_campaign(store, ["ana"])), count(), random.Random(0)
    confirmed, in_doubt = [], []

    async def label_until_killed(server):
        client = visitor(cookies=named("ana"))
        page = client.get(server.link("inspect", campaign="c"))
        channel, killing = Channel(await connect(page, client.cookies), page), None
        with suppress(WebSocketClosedError):
            for key, number in zip(keys, numbers, strict=False):
                label = Label(rng.choice(VERDICTS), comment=str(number))
                in_doubt.append((key, label))
                if not await send_label(channel, key, label):
                    break
                confirmed.append(in_doubt.pop())
                kill = rng.uniform(0, 0.08), server.process.kill
                killing = killing or asyncio.get_running_loop().call_later(*kill)
        assert killing

    for _ in range(50):
        with serving(workspace) as server:
            run(label_until_killed(server))

    store = LabelStore(workspace)
    stored = [(e.observation, e.label) for es in store.histories(store.entries()) for e in es]
    assert len(confirmed) >= 50
    assert len(stored) == len(set(stored))
    assert set(confirmed) <= set(stored)
    # A comment is saved before its verdict, so it is also stored beside the verdict before.
    sent = {(key, label.comment) for key, label in (*confirmed, *in_doubt)}
    assert {(key, label.comment) for key, label in stored} <= sent
    with store.database.read() as connection:
        assert connection.exec_driver_sql("PRAGMA integrity_check").scalar() == "ok"


def test_twenty_signed_in_inspectors_at_once_each_get_their_own_labels(workspace, monkeypatch):
    monkeypatch.setattr("fiberscope.labels.accounts._COST", (2, 1, 1))
    team = [f"inspector {number}" for number in range(20)]

    def label_of(name, key):
        return Label(random.Random(f"{name} {key}").choice(VERDICTS), comment=name)

    async def inspect(name, client, page):
        channel = Channel(await connect(page, client.cookies), page)
        for key in keys:
            assert await send_label(channel, key, label_of(name, key))

    async def together(visits):
        await asyncio.gather(*(inspect(*visit) for visit in visits))

    with closing(LabelStore(workspace)) as store:
        for name in ("lea", *team):
            Accounts(store.database).add(name, "correct horse")
        keys = start_campaign(store, team)[:5]
        with serving(workspace) as server:
            link, visits = server.link("inspect", campaign="c"), []
            for name in team:
                client = visitor(cookies=named("inspector 0"))  # the account overrules this
                form = {"name": name, "password": "correct horse"}
                visits.append((name, client, client.post(link, data=form)))
            run(together(visits))
        assert store.version() == 1 + 20 * 5 * 2  # the campaign; each comment and each verdict
        for name in team:
            assert store.own(name, "c") == {key: label_of(name, key) for key in keys}


def test_the_page_reports_a_lost_database_or_server_and_recovers(workspace, postgres, page):
    env = {"DATABASE_URL": postgres.new_database(), "FIBERSCOPE_TOKEN": ""}
    patient = {"timeout": PATIENCE * 1000}
    status, form = (
        page.get_by_role("status", name="Last saved"),
        page.locator("form[data-spectrum]"),
    )

    def label(key, saved=True):
        expect(form).to_have_attribute("data-spectrum", token(key), **patient)
        page.keyboard.press("a")
        if saved:
            expect(status).to_have_text(f"Saved Anomaly on {key.targetid}", **patient)

    with closing(LabelStore(workspace, env["DATABASE_URL"])) as store:
        keys = start_campaign(store, ["ana"])
        with serving(workspace, env=env) as server:
            give_name(page, "ana")
            page.goto(server.link("inspect", campaign="c"))
            label(keys[0])
            postgres.crash()
            label(keys[1], saved=False)
            expect(page.get_by_role("alert")).to_contain_text("Not saved", **patient)
            expect(status).not_to_contain_text(str(keys[1].targetid))
            postgres.start()
            assert list(store.own("ana")) == keys[:1]
            label(keys[1])

            server.kill()
            expect(page.get_by_text("Connection lost")).to_be_visible(**patient)
            label(keys[2], saved=False)
            expect(status).not_to_contain_text(str(keys[2].targetid))
        with serving(workspace, env=env, port=server.port):
            expect(page.get_by_text("Connection lost")).to_be_hidden(**patient)
            assert list(store.own("ana")) == keys[:2]
            label(keys[2])
            page.goto("about:blank")
        assert list(store.own("ana")) == keys[:3]
