"""Labelling in Chromium."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
from playwright.sync_api import expect
from scipy.stats import binomtest

from fiberscope.campaigns.campaigns import create_campaign
from fiberscope.campaigns.samples import tile_sample
from fiberscope.labels.label import Label
from fiberscope.labels.store import LabelStore
from fiberscope.workspace import Workspace
from tests.dashboard.inspect.driver import PATIENCE
from tests.samples import quick_workspace, write_tile
from tests.serving import serving

VERDICTS = {"a": "Anomaly", "s": "Average", "d": "Unsure"}


def labels_of(store, inspector, campaign=None):
    return {key.targetid: label for key, label in store.own(inspector, campaign).items()}


def test_lasso_label_reload_tally_and_download(screen, fresh):
    table = fresh.table(fresh.batches(tile=1000))
    x, y = table["UMAP_X"].to_numpy(float), table["UMAP_Y"].to_numpy(float)
    ordered = np.sort(x)[30:-30]
    gap = np.diff(ordered).argmax()
    cut = ordered[gap : gap + 2].mean()  # the widest gap, so that no point is on the edge
    left, low, high = (
        x.min() - 0.02 * np.ptp(x),
        *(y.min(), y.max()) + np.ptp(y) * np.r_[-0.02, 0.02],
    )
    caught = table[x < cut].sort_values("SCORE", ascending=False)["TARGETID"].tolist()
    assert any(float(targetid) != targetid for targetid in caught[:6])

    with serving(fresh) as served:
        screen.open(served.link("inspect", tile=1000))
        screen.drag([(left, low), (cut, low), (cut, high), (left, high)])
        assert screen.text("Place in the queue") == f"1 of {len(caught)}"
        expected = {}
        for key, targetid in zip("aasads", caught, strict=False):
            assert screen.targetid == targetid
            screen.press(key)
            expected[targetid] = VERDICTS[key]

        screen.page.reload()
        assert screen.settle().targetid == caught[6]
        assert screen.text("Place in the queue") == f"7 of {len(caught)}"
        low, high = 100 * np.array(binomtest(3, 5).proportion_ci())
        assert screen.text("Tally") == f"Anomaly 3/5 = 60.0% ({low:.1f}–{high:.1f}, 95%) · 1 Unsure"
        screen.click("Export")
        export = pd.read_csv(screen.download("Labels as CSV"))
    assert dict(zip(export["TARGETID"], export["LABEL"], strict=True)) == expected


def test_a_key_labels_the_spectrum_on_screen_however_fast(screen, served, store):
    screen.open(served.link("inspect", tile=1000, show="all", inspector="hasty"))
    screen.page.evaluate(
        """() => {
            window.presses = [];
            const shown = () => document.getElementById("targetid").textContent;
            addEventListener("keydown", ({ key }) => presses.push([shown(), key]), true);
        }"""
    )
    rng = np.random.default_rng(0)
    for key in rng.choice(list("asd"), 120):
        screen.page.keyboard.press(key)
        screen.page.wait_for_timeout(int(rng.choice([0, 0, 5, 40])))
    screen.settle()
    meant = {int(shown): VERDICTS[key] for shown, key in screen.page.evaluate("presses")}
    saved = {targetid: label.verdict for targetid, label in labels_of(store, "hasty").items()}
    assert saved == meant
    # A press that came too early did not push the queue past a spectrum unseen.
    assert screen.text("Place in the queue").startswith(f"{len(saved) + 1} of")


def test_notes_go_with_their_spectrum_and_no_further(screen, served, store):
    page = screen.open(served.link("inspect", tile=1001, show="all", inspector="careful")).page
    first, comment = screen.targetid, "sad <img src=x onerror=alert(1)> & =1+1"
    screen.press("q", "b", "3", "c")
    page.keyboard.type(comment)  # holds a, s and d
    screen.press("Escape", "v")
    page.keyboard.type("1,25")
    screen.press("Escape", "t")
    page.keyboard.type("lens, merger")
    page.get_by_label("Corrected class").select_option("QSO")
    screen.press("Escape")
    assert (screen.targetid, labels_of(store, "careful")) == (first, {})

    screen.press("a")
    second = screen.targetid
    screen.press("s", "l")
    third = screen.targetid
    screen.press("j")  # leaving saves the tag, without a verdict
    full = Label("Anomaly", ("BAL", "arm_step", "lens", "merger"), comment, 1.25, "QSO", 3)
    assert labels_of(store, "careful") == {
        first: full,
        second: Label("Average"),
        third: Label(tags=("DLA",)),
    }

    screen.press("u", "u")
    assert screen.targetid == second
    screen.press("k")
    expect(page.get_by_label("Comment")).to_have_value(comment)
    expect(page.get_by_role("button", name="Anomaly")).to_have_attribute("aria-pressed", "true")
    screen.press("j")
    assert labels_of(store, "careful") == {first: full}

    page.get_by_label("Corrected redshift").fill("high")
    screen.press("Escape", "a")
    expect(page.get_by_role("alert")).to_contain_text("z must be a number")
    assert (screen.targetid, labels_of(store, "careful")) == (second, {first: full})


def test_a_blind_campaign_sends_the_browser_no_score_and_no_other_label(screen, served, store):
    sample = tile_sample(store.workspace, [1000])
    create_campaign(store, "dark", sample, lead="lea", inspectors=["ann", "bob"], hide_score=True)
    for observation in sample.strata:
        secret = Label("Anomaly", comment="bobs-secret")
        store.add(observation, secret, inspector="bob", campaign="dark")
    received = []
    screen.page.on("websocket", lambda socket: socket.on("framereceived", received.append))
    link = served.link("inspect", campaign="dark", inspector="ann", order="score", colour="SCORE")
    screen.open(link)
    for observation in sample.strata:
        assert screen.targetid == observation.targetid
        screen.press("f", "s")
    assert screen.text("Tally").startswith(f"Anomaly 0/{len(sample)} ")
    expect(screen.page.get_by_role("link", name="All done")).to_be_visible()

    sent = "".join(frame for frame in received if isinstance(frame, str))
    rows = store.workspace.table(store.workspace.batches(tile=1000), where="CANDIDATE")
    assert str(rows["TARGETID"][0]) in sent
    for row in rows.to_dict("records"):
        assert row["REASON"][:25] not in sent
        assert f"score {row['SCORE']:.2f}" not in sent
        assert str(row["WAVE_MIN"])[:6] + "," not in sent
    assert "bobs-secret" not in sent
    assert 'class=\\"kind' not in sent

    screen.open(served.link("inspect", campaign="dark", conflicts=1, inspector="lea"))
    expect(screen.page.get_by_role("table", name="Votes")).to_contain_text("bobs-secret")
    disputed = screen.targetid
    screen.press("a")
    [ruling] = [entry for entry in store.entries("dark") if entry.action == "settle"]
    assert (ruling.observation.targetid, ruling.label.verdict) == (disputed, "Anomaly")
    screen.press("u")
    assert not [entry for entry in store.entries("dark") if entry.action == "settle"]


def test_a_lost_database_server_or_file_is_shown_and_recovered_from(screen, tmp_path):
    write_tile(tmp_path / "data")
    workspace, page = quick_workspace(tmp_path / "workspace", tmp_path / "data"), screen.page

    def rename_events(old, new):
        with closing(sqlite3.connect(workspace.path / "labels.sqlite", timeout=60)) as database:
            database.execute(f"ALTER TABLE {old} RENAME TO {new}")

    with serving(workspace) as served:
        screen.open(served.link("inspect", tile=1000, show="all", inspector="ann"))
        first = screen.targetid
        rename_events("fiberscope_events", "away")
        screen.press("a")
        expect(page.get_by_role("alert")).to_contain_text("Not saved")
        assert (screen.targetid, screen.text("Last saved")) == (first, "")
        rename_events("away", "fiberscope_events")
        screen.press("a")
        assert screen.text("Last saved") == f"Saved Anomaly on {first}"
        expect(page.get_by_role("alert")).to_have_count(0)

        second = screen.targetid
        page.get_by_label("Comment").fill("half a thought")
        screen.press("Escape")
        served.kill()
        expect(page.get_by_role("alert")).to_contain_text("Connection lost", timeout=PATIENCE)
        page.keyboard.press("d")
        assert screen.targetid == second

    with serving(workspace, port=served.port):
        page.get_by_text("Connection lost").wait_for(state="hidden")
        assert screen.settle().targetid == second
        screen.press("s")
        shutil.move(tmp_path / "data", tmp_path / "elsewhere")
        page.reload()
        expect(page.get_by_text("fiberscope relocate")).to_be_visible(timeout=PATIENCE)
        screen.settle().press("a")
    assert labels_of(LabelStore(Workspace(workspace)), "ann") == {
        first: Label("Anomaly"),
        second: Label("Average", comment="half a thought"),
    }
