import numpy as np
import pytest
from typer import Typer
from typer.testing import CliRunner

from fiberscope.cli.embed import embed
from fiberscope.errors import InputError
from fiberscope.io.batches import find_batches
from fiberscope.io.reading import read_batch
from fiberscope.qa.embedding.selection import embed_flux
from fiberscope.simulate.tiles import simulate_tiles
from fiberscope.spectra import Spectra
from fiberscope.survey import maps
from tests.samples import make_spectra, quick_workspace, write_petal


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiles")
    simulate_tiles(folder, count=3, fibers_per_petal=10)
    return folder


@pytest.fixture
def workspace(tmp_path, data):
    return quick_workspace(tmp_path / "workspace", data)


def test_a_map_of_tiles_is_the_embedding_of_their_flux(workspace, data):
    maps.embed(workspace, "two", tiles=[1002, 1000])
    read = [read_batch(batch) for batch in find_batches([data])[0][::2]]
    flux = np.vstack([np.hstack([arm.flux for arm in each.arms.values()]) for each in read])
    stored = workspace.map("two")
    assert stored["TARGETID"].tolist() == [i for each in read for i in each.targets["TARGETID"]]
    np.testing.assert_array_equal(stored["UMAP_X"], embed_flux([flux])["UMAP_X"])
    assert workspace.map_info("two")["tiles"] == [1000, 1002]


def test_the_command_limits_class_and_redshift(workspace):
    app = Typer()
    app.command()(embed)
    options = ["--tiles", "1000, 1001", "--spectype", "galaxy", "--z-min", "0.2", "--z-max", "1"]
    result = CliRunner().invoke(app, ["some", "-w", str(workspace.path), *options])
    expected = workspace.table().query("TILEID < 1002 and SPECTYPE == 'GALAXY' and 0.2 <= Z <= 1")
    assert f"Mapped {len(expected)} spectra" in result.output
    assert set(workspace.map("some")["TARGETID"]) == set(expected["TARGETID"])


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("quasars", {}, "another name"),
        (" ", {}, "name takes"),
        ("m", {"tiles": [1000, 7]}, "Tile 7 is not"),
        ("m", {"spectype": "comet"}, "GALAXY, QSO, STAR"),
        ("m", {"z_min": 9}, "0 spectra are chosen"),
    ],
)
def test_bad_choices(workspace, name, options, message):
    with pytest.raises(InputError, match=message):
        maps.embed(workspace, name, **options)
    assert not workspace.maps()


def test_too_many_spectra(workspace, monkeypatch):
    monkeypatch.setattr(maps, "MAX_SPECTRA", 100)
    with pytest.raises(InputError, match="takes 20 to 100"):
        maps.embed(workspace, "all")


def test_a_tile_that_lacks_an_arm(tmp_path):
    whole, partial = make_spectra(15), make_spectra(15, tile=1001)
    write_petal(tmp_path / "data", whole)
    write_petal(tmp_path / "data", Spectra({a: partial.arms[a] for a in "RZ"}, partial.targets))
    assert len(maps.embed(quick_workspace(tmp_path / "w", tmp_path / "data"), "both")) == 30


def test_sdss_plates_share_a_map_and_one_with_desi(tmp_path, real_data, data):
    (boss := tmp_path / "boss").mkdir()
    for file in sorted((real_data / "boss").rglob("spec-*"))[::3]:
        (boss / file.name).symlink_to(file)
    workspace = quick_workspace(tmp_path / "w", boss)
    alone = maps.embed(workspace, "boss")
    assert len(alone) == len(workspace.table()) and alone["BATCH"].nunique() > 1
    mixed = maps.embed(quick_workspace(tmp_path / "w", data), "mixed")
    assert len(mixed) == workspace.counted().batches["SPECTRA"].sum() > len(alone)
    assert mixed["UMAP_X"].notna().all()
