"""`fiberscope.show`, in a real JupyterLab in Chromium."""

import re
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from fiberscope import InputError, Spectra, plot
from fiberscope.dashboard.auth import tickets
from fiberscope.dashboard.notebook import show
from fiberscope.labels.store import LabelStore
from fiberscope.workspace import Workspace
from tests.dashboard.client import visitor
from tests.dashboard.inspect.driver import Screen
from tests.dashboard.notebook.lab import LAB_TOKEN, Notebook, jupyterlab
from tests.samples import quick_workspace, write_tile
from tests.serving import wait_until

TUTORIAL = Path(__file__).parents[3] / "docs/tutorial.ipynb"


@pytest.fixture
def workspace(tmp_path):
    write_tile(tmp_path / "data", count=20)
    return quick_workspace(tmp_path / "w", tmp_path / "data")


def inspector_in(output):
    frame = output.locator("iframe:visible").element_handle().content_frame()
    return Screen(frame).settle()


def is_closed(address):
    try:
        httpx.get(address)
    except httpx.TransportError:
        return True
    return False


def test_the_inspector_in_a_cell(page, workspace, tmp_path):
    with jupyterlab(tmp_path) as lab:
        notebook = Notebook(page, lab, tmp_path / "first.ipynb")
        output = notebook.run("import fiberscope\nview = fiberscope.show('w', tile=1000)\nview")
        screen = inspector_in(output)
        proxied = re.match(rf"{lab}proxy/(\d+)/", screen.page.url)
        assert proxied and "ticket" not in screen.page.url

        # A lasso, then a verdict by key, which Jupyter must not take for one of its own.
        output.locator("iframe").evaluate("(frame) => frame.scrollIntoView()")
        corner = output.locator("iframe").bounding_box()
        places = screen.places([(0.1, 0.1), (0.6, 0.1), (0.6, 0.9), (0.1, 0.9)])
        first, *rest = np.add(places, [corner["x"] + 1, corner["y"] + 1]).tolist()
        page.mouse.move(*first)
        page.mouse.down()
        for place in rest:
            page.mouse.move(*place, steps=4)
        page.mouse.up()
        wait_until(lambda: "lasso=" in screen.page.evaluate("location.search"), "the lasso")
        labelled = screen.settle().targetid
        page.keyboard.press("a")
        wait_until(lambda: screen.targetid != labelled, "the next spectrum")
        shown = screen.targetid

        rows = workspace.table()
        inside = rows[rows["UMAP_X"].between(0.1, 0.6) & rows["UMAP_Y"].between(0.1, 0.9)]
        worst_first = inside.sort_values("SCORE", ascending=False)["TARGETID"].tolist()
        assert notebook.value("view.selection['TARGETID'].tolist()") == worst_first
        assert notebook.value("view.current['TARGETID'].tolist()") == [shown]
        columns = "view.labels[['TARGETID', 'LABEL']].to_numpy().tolist()"
        assert notebook.value(columns) == [[labelled, "Anomaly"]]

        # Whoever reads the saved notebook, or gets past Jupyter, is a stranger still.
        direct = f"http://127.0.0.1:{proxied[1]}/"
        [ticket] = set(re.findall(r"ticket=(\w+)", notebook.saved()))
        for address in (direct, f"{direct}static/js/bokeh.min.js", f"{direct}?ticket={ticket}"):
            assert httpx.get(address).status_code == 403
        jupyters = {"Authorization": f"token {LAB_TOKEN}"}
        assert "belongs to a notebook" in httpx.get(proxied[0], headers=jupyters).text

        # A Jupyter with no proxy answers 404. The same server is then framed from its own port.
        page.route(f"{lab}proxy/*/", lambda route: route.fulfill(status=404))
        second = inspector_in(notebook.run("fiberscope.show('w', order='fiber', show='all')"))
        assert second.page.url.startswith(direct)
        assert second.targetid in set(rows["TARGETID"])
        allowed = page.request.get(direct).headers["content-security-policy"]
        assert allowed == f"frame-ancestors 'self' {lab.partition('/user')[0]}"

        # HoloViews asks its own site for some stylesheets. A plot must show without them.
        page.route(re.compile(r"^https://cdn\.holoviz\.org/.*\.css"), lambda route: route.abort())
        figure = notebook.run("fiberscope.plot.spectrum('w', view.current)")
        expect(figure.locator("canvas").first).to_be_visible()

        notebook.shut_down()
        wait_until(lambda: is_closed(direct), "the server to end with its kernel")


def test_arrays_and_a_list_of_them_are_shown_and_read_back(page, tmp_path):
    wave = np.arange(4000, 6000.0, 2)
    flux = np.random.default_rng(0).normal(5, 1, (22, len(wave)))
    things = Spectra.from_arrays(wave, flux, np.ones(len(wave)), TARGETID=np.arange(22) + 101)
    view = show(things, tmp_path)
    try:
        assert view.selection.empty and visitor().get(view.link().partition("?")[0]).is_error
        screen = Screen(page).open(view.link())
        assert sorted(view.selection["TARGETID"]) == list(range(101, 123))
        assert screen.curves()[0][1] == pytest.approx(flux[screen.targetid - 101], rel=1e-5)

        chosen = pd.DataFrame({"TARGETID": np.arange(122, 101, -1), "rank": range(21)})
        view = show(tmp_path, targets=chosen, scheme="bal-type")
        screen.open(view.link()).press("2")
        assert view.selection["TARGETID"].equals(chosen["TARGETID"])
    finally:
        labels = view.labels
        page.goto("about:blank")
        view.close()
    assert labels[["TARGETID", "LABEL", "rank"]].to_numpy().tolist() == [[122, "LoBAL", 0]]
    assert view.labels.equals(labels)
    [points] = plot.embedding(tmp_path, list="targets", colour="rank")
    own = Workspace(tmp_path).map("list targets").set_index("TARGETID")["UMAP_X"]
    np.testing.assert_allclose(points["UMAP_X"], own[122 - points["rank"].astype(int)])


def test_a_ticket_is_good_once_and_not_for_long(workspace, monkeypatch):
    authenticator = tickets.TicketAuthenticator(LabelStore(workspace))
    ticket = authenticator.issue()
    assert [authenticator.redeem(each) for each in ("", ticket, ticket)] == [False, True, False]
    monkeypatch.setattr(tickets, "TICKET_SECONDS", -1)
    assert not authenticator.redeem(authenticator.issue())


def test_what_cannot_be_shown_is_explained(workspace):
    with pytest.raises(InputError, match="there are: inspect"):
        show(workspace, screen="map")
    with pytest.raises(InputError, match="Spectra"):
        show(3.5, workspace)


def test_the_tutorial_runs(tmp_path):
    import nbformat
    from nbclient import execute

    notebook = nbformat.read(TUTORIAL, as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells), "clear its outputs"
    execute(notebook, cwd=str(tmp_path), timeout=600)
    assert len(Workspace(tmp_path / "tutorial/workspace").batches()) == 1
    assert {"map.pdf", "map.data.csv", "bals.pdf"} <= {f.name for f in tmp_path.glob("tutorial/*")}
