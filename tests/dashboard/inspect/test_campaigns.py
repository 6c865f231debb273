"""Campaigns as their inspectors and leads see them on Inspect and Quasars."""

import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from fiberscope.campaigns import campaigns
from fiberscope.campaigns.samples import random_sample, selection_sample, tile_sample
from fiberscope.columns import HIDDEN_COLUMNS
from fiberscope.io.target_lists import read_targets
from fiberscope.labels.label import Label
from fiberscope.workspace.lists import Lists


@pytest.fixture
def received(screen):
    """The text that the server has sent to the page."""
    frames = []
    screen.page.on(
        "websocket", lambda socket: socket.on("framereceived", lambda f: frames.append(f))
    )
    return lambda: "".join(frame for frame in frames if isinstance(frame, str))


def assert_no_scores(sent, rows):
    assert str(rows["TARGETID"][0]) in sent
    for row in rows.to_dict("records"):
        assert row["REASON"][:25] not in sent
        assert f"score {row['SCORE']:.2f}" not in sent
        assert str(row["WAVE_MIN"])[:6] + "," not in sent
    assert 'class=\\"kind' not in sent


def test_a_blind_inspector_is_sent_no_score_and_no_other_label(screen, served, store, received):
    sample, ann = tile_sample(store.workspace, [1000]), screen.inspector
    team = {"lead": "lea", "inspectors": [ann, "bob"]}
    campaigns.create_campaign(store, "dark", sample, hide_score=True, **team)
    for observation in sample.strata:
        secret = Label("Anomaly", comment="bobs-secret")
        store.add(observation, secret, inspector="bob", campaign="dark")
    screen.open(served.link("inspect", campaign="dark", order="score", colour="SCORE"))
    order = [observation.targetid for observation in sample.strata]
    for targetid in order[:3]:
        assert screen.targetid == targetid
        screen.press("f", "s")
    screen.click("Gallery")
    cards = screen.page.locator("#gallery-window .thumbnail")
    assert cards.evaluate_all("(all) => all.map((each) => each.title)") == list(map(str, order))
    assert cards.locator("rect").count() == 0  # it would shade the fault
    assert cards.locator("b").all_text_contents() == ["Average"] * 3 + [""] * (len(order) - 3)
    screen.click("Label the rest")
    screen.page.select_option("#label-rest [name=verdict]", "Average")
    screen.click("Confirm")
    screen.press("Escape")
    assert screen.labels(store, "dark") == dict.fromkeys(order, Label("Average"))
    assert screen.text("Tally").startswith(f"Anomaly 0/{len(sample)} ")
    expect(screen.page.get_by_role("link", name="All done")).to_be_visible()

    rows = store.workspace.table(store.workspace.batches(tile=1000), where="CANDIDATE")
    screen.open(served.link("inspect", goto=rows["TARGETID"][0], beside="similar"))
    expect(screen.page.get_by_role("note")).to_contain_text(f"hides the scores of {len(rows)} ")
    assert np.isnan(screen.column("map", "x", "marker")).all()  # her labels have no place
    screen.press("f", "a")
    assert screen.text("Last saved").endswith("in the campaign dark")
    assert screen.labels(store, "dark")[rows["TARGETID"][0]] == Label("Anomaly")
    Lists(store.workspace).save(read_targets(rows[["TARGETID", "REASON", "SCORE"]], "exported"))
    screen.open(served.link("inspect", list="exported"))
    for key, item in (("+", "Selection as Parquet"), ("\\", "Labels as Parquet")):
        screen.press(key)
        table = pd.read_parquet(screen.download(item))
        hidden = table[table["TARGETID"].isin(rows["TARGETID"])]
        assert len(hidden) and hidden.filter(HIDDEN_COLUMNS).isna().all(axis=None)
    assert_no_scores(received(), rows)
    assert "bobs-secret" not in received()

    screen.open(served.link("inspect", goto=rows["TARGETID"][0]))
    campaigns.unblind(store, "dark", lead="lea")
    expect(screen.poll().page.get_by_role("region", name="Viewer")).to_contain_text(
        rows["REASON"][0]
    )


def test_hidden_quasars_leave_the_map_the_clusters_and_the_download(screen, served, store):
    latent = store.workspace.map("quasars")
    bals = store.workspace.lookup(latent).query("BAL_PROBABILITY > 0.5")
    page = screen.open(served.link("quasars")).page
    shown = screen.targetid
    expect(page.get_by_role("list", name="Queue")).to_contain_text("HiBAL")
    sample = selection_sample(bals)
    team = {"lead": "lea", "inspectors": [screen.inspector]}
    campaigns.create_campaign(store, "troughs", sample, hide_score=True, **team)
    assert screen.poll().targetid == shown
    expect(page.get_by_role("region", name="Viewer")).not_to_contain_text("BAL")
    expect(page.get_by_role("list", name="Queue")).not_to_contain_text(
        re.compile("(Hi|Lo)BAL|BAL 100%")
    )
    clusters = page.locator("#cluster-list button").all_text_contents()
    assert clusters and all("· 0% BAL" in text and "km/s" not in text for text in clusters)
    assert 2 in screen.column("spectrum", "width", "values")  # the continuum is no score

    screen.press("+")
    table = pd.read_parquet(screen.download("Selection as Parquet"))
    hidden = table["TARGETID"].isin(bals["TARGETID"])
    assert hidden.sum() == len(bals) and table[hidden].filter(HIDDEN_COLUMNS).isna().all(axis=None)
    assert table["BAL_PROBABILITY"][~hidden].notna().all()


def test_an_open_queue_follows_draw_more_and_hand_over(screen, served, store):
    sample, ann = random_sample(store.workspace, 2, seed=1), screen.inspector
    campaigns.create_campaign(store, "moving", sample, lead="lea", inspectors=[ann])
    page = screen.open(served.link("inspect", campaign="moving")).page
    screen.press("a", "a")
    expect(page.get_by_text("All done")).to_be_visible()
    campaigns.extend(store, "moving", 3, lead="lea")
    expect(page.get_by_text("All done")).to_have_count(0)  # by the page's own polling
    screen.press("n")
    assert screen.text("Place in the queue") == "3 of 5"

    given = screen.targetid
    campaigns.hand_over(store, "moving", ann, "bob", lead="lea")
    screen.press("a")
    assert given not in screen.labels(store, "moving")
    assert screen.poll().text("Place in the queue") == "Outside the queue of 2"
    screen.press("j")
    assert screen.targetid in screen.labels(store, "moving")


def test_a_ruling_can_be_reviewed_after_the_inspectors_agree(screen, served, store):
    sample = random_sample(store.workspace, 1, seed=2)
    [observation] = sample.strata
    team = {"lead": screen.inspector, "inspectors": ["cy", "di"]}
    campaigns.create_campaign(store, "split", sample, **team)
    store.add(observation, Label("Anomaly", comment="a step"), inspector="cy", campaign="split")
    store.add(observation, "Average", inspector="di", campaign="split")

    def rulings():
        return [entry.label.verdict for entry in store.entries("split") if entry.action == "settle"]

    link = served.link("inspect", campaign="split", conflicts=1)
    page = screen.open(link).page
    expect(page.get_by_role("table", name="Votes")).to_contain_text("a step")
    screen.press("s", "a", "u")
    assert rulings() == ["Average"]
    store.add(observation, "Anomaly", inspector="di", campaign="split")
    screen.open(link)
    expect(page.get_by_text("The inspectors agree on Anomaly")).to_be_visible()
    screen.click("Withdraw the ruling")
    assert rulings() == []
