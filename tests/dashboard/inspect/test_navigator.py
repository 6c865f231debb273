"""From a URL to a queue, without a browser."""

import shutil
from urllib.parse import parse_qsl

import numpy as np
import pandas as pd
import pytest

from fiberscope.dashboard.inspect import options
from fiberscope.dashboard.inspect.labelling import Labelling, Shown
from fiberscope.dashboard.inspect.navigator import Navigator
from fiberscope.dashboard.inspect.state import Labels
from fiberscope.dashboard.inspect.views.alike import Alike
from fiberscope.dashboard.inspect.views.map_controls import MapControls
from fiberscope.dashboard.runtime.session import Session
from fiberscope.dashboard.runtime.theme import LIGHT
from fiberscope.labels.blinding import Blinding
from fiberscope.labels.label import Label, observations_of
from fiberscope.labels.store import LabelStore
from fiberscope.workspace import Workspace
from tests.samples import FIRST_ID, store_rows


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Tile 7 on two nights and tile 8: forty spectra each, every fourth a candidate."""
    workspace, fiber = Workspace(tmp_path_factory.mktemp("three"), create=True), np.arange(40)
    for tile, night in ((7, 20220101), (7, 20220102), (8, 20220101)):
        rows = {"TARGETID": FIRST_ID + 100 * tile + fiber, "TILEID": tile, "NIGHT": night}
        rows |= {"FIBER": fiber, "PETAL": fiber // 20, "ZWARN": 4 * (fiber % 10 == 0)}
        rows |= {"UMAP_X": 1.0 * fiber, "UMAP_Y": 1.0 * (fiber % 2), "SCORE": fiber + tile / 10}
        kinds = np.where(fiber % 8, "spike", "arm_step")
        rows |= {"CANDIDATE": fiber % 4 == 0, "KIND": np.where(fiber % 4, None, kinds)}
        store_rows(workspace, f"{tile}-thru{night}", pd.DataFrame(rows))
    LabelStore(workspace).close()
    return workspace


@pytest.fixture
def workspace(original, tmp_path):
    return Workspace(shutil.copytree(original.path, tmp_path / "workspace"))


def opened(workspace, query, labels=None, hidden=()):
    session = Session(workspace, LabelStore(workspace), "ann", False, dict(parse_qsl(query)), LIGHT)
    navigator = Navigator(session, "inspect")
    known = Labels(labels or {}, blinding=Blinding("ann", frozenset(hidden)))
    return navigator, navigator.follow(navigator.blank().but(labels=known))


def fibers(state):
    return state.points.numbers("FIBER")[state.queue.rows].astype(int).tolist()


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("tile=8", [36, 32, 28, 24, 20, 16, 12, 8, 4, 0]),
        ("tile=8&petal=0&order=fiber", [0, 4, 8, 12, 16]),
        ("tile=8&fiber=5 – 3", [5, 4, 3]),
        ("tile=8&zwarn=Flagged", [30, 20, 10, 0]),
        ("tile=8&kind=Arm step", [32, 24, 16, 8, 0]),
        ("tile=8&lasso=1.5,0.5,7.5,0.5,7.5,2,1.5,2", [7, 5, 3]),
        ("fiber=9", [9, 9]),
        ("fiber=8-9&where=batch == '8-thru20220101' and not labelled&sort=fiber", [8, 9]),
        ("fiber=9&production=test", [9, 9]),
        ("fiber=9&everything=1", [9, 9, 9]),
        ("night=2022-01-01&fiber=9", [9, 9]),
        ("petal=1&kind=spike&night=20220102", [36, 28, 20]),
    ],
)
def test_a_url_gives_its_queue_and_survives_a_round_trip(workspace, query, expected):
    navigator, state = opened(workspace, query)
    assert fibers(state) == expected
    state = navigator.step(state, 1)
    _, again = opened(workspace, state.query)
    assert (fibers(again), again.current, again.position) == (expected, state.current, 1)


def test_a_tile_means_its_latest_night_unless_one_is_named(workspace):
    assert opened(workspace, "tile=7")[1].current.batch == "7-thru20220102"
    assert opened(workspace, "tile=7&night=20220101")[1].current.batch == "7-thru20220101"


def test_a_target_outside_the_queue_is_shown_and_the_next_step_returns(workspace):
    navigator, state = opened(workspace, f"targetid={FIRST_ID + 801}")
    assert (state.current.targetid, state.in_queue) == (FIRST_ID + 801, False)
    assert navigator.step(state, 1).current.targetid == FIRST_ID + 836


@pytest.mark.parametrize(
    "query", ["fiber=ten", "tile=1e3", "show=some", "smooth=nan", "lasso=1,2,3", "map=none", "z=99"]
)
def test_a_malformed_option_is_named(workspace, query):
    assert query.partition("=")[0] in opened(workspace, query)[1].obstacle


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("tile=77", "No tile 77 has been scanned"),
        ("goto=3.96E%2B16", "with all its digits"),
        ("tile=8&axes=z,kind", "An axis needs numbers, and KIND is text"),
    ],
)
def test_a_link_to_nothing_says_why(workspace, query, message):
    assert message in opened(workspace, query)[1].obstacle


def test_what_does_not_count_is_left_out_and_named(workspace):
    assert "1 batch of an earlier night" in opened(workspace, "petal=1")[1].left_out
    assert "1 batch of an earlier night" in opened(workspace, "tile=7")[1].left_out
    assert "do not count this batch" in opened(workspace, "batch=7-thru20220101")[1].left_out
    rows = workspace.table(workspace.batches(tile=7, night=20220102))
    store_rows(workspace, "7-exp00000001", rows.assign(NIGHT=20220103, CANDIDATE=True))
    for query in ("", "goto=7", f"goto={FIRST_ID + 701}"):
        assert opened(workspace, query)[1].current.batch == "7-thru20220102"


def test_an_open_page_follows_new_scans_and_keeps_its_spectrum(workspace, tmp_path):
    rows = workspace.table(workspace.batches(tile=8))
    growing = Workspace(tmp_path / "growing", create=True)
    navigator, state = opened(growing, "petal=1")
    store_rows(growing, "8-thru20220101", rows)
    state = navigator.step(navigator.follow(state), 2)
    store_rows(growing, "9-thru20220101", rows.assign(TILEID=9, SCORE=99.0))
    after = navigator.follow(state)
    assert (len(after.queue), after.current) == (2 * len(state.queue), state.current)
    assert after.in_queue and after.revision == state.revision


def test_whoever_comes_back_has_the_scheme_of_their_last_label(workspace):
    store, state = LabelStore(workspace), opened(workspace, "tile=8")[1]
    store.add(state.current, "HiBAL", inspector="ann", scheme="bal-type")
    store.add(state.current, "Anomaly", inspector="bob")
    assert opened(workspace, "tile=8")[0].scheme.name == "bal-type"
    assert opened(workspace, state.query)[0].scheme.name == "anomaly"  # a link keeps its own


def test_an_empty_workspace_says_to_scan(tmp_path):
    assert "fiberscope scan" in opened(Workspace(tmp_path, create=True), "")[1].obstacle


@pytest.mark.parametrize(
    "query",
    [
        "",
        "show=candidates",
        "kind=spike",
        "order=novelty",
        "lasso=-1,-1,9,-1,9,2,-1,2",
        "order=labels",
    ],
)
@pytest.mark.parametrize("source", ["tile=8", "petal=0-1"])
def test_nothing_in_a_queue_depends_on_hidden_scores(workspace, source, query):
    rows = workspace.table(workspace.batches(tile=8))
    hidden, seen = rows["TARGETID"][:20].tolist(), []
    labels = dict.fromkeys(
        observations_of(rows[[i in (4, 24) for i in range(40)]]), Label("Anomaly")
    )
    others = rows.copy()
    for name in ("SCORE", "CANDIDATE", "KIND", "UMAP_X"):
        others.loc[:19, name] = rows[name][:20].to_numpy()[::-1]
    for scores in (rows, others):
        store_rows(workspace, "8-thru20220101", scores)
        _, state = opened(workspace, f"{source}&{query}", labels, hidden)
        points = state.points
        seen.append([points.observations(state.queue.rows), len(points), points.numbers("SCORE")])
    np.testing.assert_equal(*seen)


def test_new_axes_keep_the_queue_and_the_place(workspace):
    navigator, state = opened(workspace, "tile=8&lasso=1.5,0.5,7.5,0.5,7.5,2,1.5,2")
    state = MapControls(navigator).on_axes(navigator.step(state, 2), "fiber")
    for each in (state, opened(workspace, state.query)[1]):
        assert (fibers(each), each.position, each["axes"]) == ([7, 5, 3], 2, "fiber")


def test_reranking_brings_forward_the_kind_called_anomaly_on_another_tile(workspace):
    taught = workspace.table(workspace.batches(tile=8), where="CANDIDATE")
    verdicts = np.where(taught["KIND"] == "arm_step", "Anomaly", "Average")
    labels = dict(zip(observations_of(taught), map(Label, verdicts), strict=True))
    navigator, state = opened(workspace, "tile=7&order=labels", labels)
    assert set(fibers(state)[:5]) == {0, 8, 16, 24, 32}
    assert sorted(fibers(state)) == list(range(0, 40, 4))

    # A colleague with other labels, or a reload after more of them, finds the same order.
    state = navigator.step(state, 6)
    _, again = opened(workspace, state.query, {state.current: Label("Average")})
    assert (fibers(again), again.position) == (fibers(state), 6)


def test_the_key_reranks_for_the_class_given_most(workspace):
    taught = observations_of(workspace.table(workspace.batches(tile=8))[:3])
    labels = dict(zip(taught, map(Label, ["HiBAL", "FeLoBAL", "FeLoBAL"]), strict=True))
    navigator, state = opened(workspace, "tile=8&scheme=bal-type", labels)
    assert Alike(navigator).on_rerank(state)["class"] == "FeLoBAL"


def test_a_long_lasso_fits_a_url_and_keeps_its_shape():
    turn = np.linspace(0, 2 * np.pi, 700)
    circle = np.column_stack([150 + 0.01 * np.cos(turn), 0.01 * np.sin(turn)])
    text = options.shape_text(circle)
    corners = options.shape({"lasso": text}, "lasso")
    middles = (corners[1:] + corners[:-1]) / 2
    assert len(text) < 1500
    np.testing.assert_allclose(np.hypot(*(middles - [150, 0]).T), 0.01, rtol=0.01)


def test_the_last_verdict_leads_to_what_is_left_and_a_stale_page_erases_nothing(workspace):
    (navigator, state), (other, stale) = (opened(workspace, "tile=8") for _ in range(2))
    first, last = state.current, (state := navigator.at(state, 9)).current
    assert Labelling(navigator).on_label(state, Shown(last, []), "Anomaly").current == first
    Labelling(other).keep_notes(stale, Shown(last, [("comment", "odd")]))
    assert LabelStore(workspace).own("ann") == {last: Label("Anomaly", comment="odd")}
