"""Whatever the writer, an earlier export may be replaced, an input or a workspace file never."""

import shutil

import pytest
from typer.testing import CliRunner

import fiberscope
from fiberscope.assets import BUNDLED_MODEL
from fiberscope.cli import app
from fiberscope.exports.kinds import EXPORTS
from fiberscope.io.outputs import check_output
from tests.samples import make_spectra, write_petal


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A tile of quasars, the catalogue and model that its scan used, and a labelled campaign."""
    root = tmp_path_factory.mktemp("site")
    spectra = make_spectra(8, SPECTYPE="QSO", Z=2.6)
    write_petal(root, spectra)
    spectra.targets[["TARGETID", "Z"]].to_csv(root / "z.csv", index=False)
    shutil.copy(BUNDLED_MODEL, root / "model")
    fiberscope.scan(root / "tiles", root / "w", redshifts=root / "z.csv", model=root / "model")
    store = fiberscope.LabelStore(root / "w")
    rows = store.workspace.table()
    fiberscope.create_campaign(store, "c", fiberscope.selection_sample(rows), lead="ada")
    first = fiberscope.Observation.of(rows.to_dict("records")[0])
    store.add(first, "Anomaly", inspector="ada", campaign="c")
    shutil.copytree(root / "w", root / "other")
    (root / "link.fits").symlink_to(next(root.rglob("coadd-*")))
    return root


def contents(root):
    files = (path for path in root.rglob("*") if path.is_file() and "cache" not in path.parts)
    return {path: path.read_bytes() for path in files}


WRITERS = [
    *(f"export {what} OUT -w w" for what in EXPORTS),
    "report OUT -w w",
    "campaign table c OUT -w w",
    "compare other w --out OUT",
]


@pytest.mark.parametrize("command", WRITERS)
def test_no_writer_replaces_an_input_or_a_workspaces_file(site, monkeypatch, command):
    monkeypatch.chdir(site)
    before = contents(site)
    for out in [*before, site / "w/batches/new.parquet", site / "w/maps"]:
        result = CliRunner().invoke(app, command.replace("OUT", str(out)).split())
        assert isinstance(result.exception, fiberscope.InputError), (out, result.output)
    assert contents(site) == before


@pytest.mark.parametrize(
    "command",
    [
        *(
            f"export spectra out.{suffix}"
            for suffix in ("csv", "fits", "fits.gz", "parquet", "xlsx")
        ),
        *("export tiles out.h5", "export labelled-spectra out.fits", "export prospect out.csv"),
        *("campaign table c out.tex", "report out.html"),
    ],
)
def test_an_earlier_export_is_replaced(site, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    out, written = tmp_path / command.split()[-1], set()
    for _ in range(2):
        result = CliRunner().invoke(app, [*command.split(), "-w", site / "w"])
        assert result.exit_code == 0, result.exception
        written.add(out.stat().st_ino)
        (tmp_path / f"kept{len(written)}").hardlink_to(out)  # so that its inode is not reused
    assert len(written) == 2


def test_an_export_that_became_an_input_is_kept(site, tmp_path):
    workspace = shutil.copytree(site / "w", tmp_path / "w")
    catalogue, spectra = tmp_path / "q.csv", tmp_path / "labelled.fits"
    fiberscope.export_quasars(workspace, catalogue)
    fiberscope.export_labelled_spectra(workspace, spectra)
    fiberscope.scan(spectra, workspace, redshifts=catalogue)
    for out in (catalogue, spectra):
        with pytest.raises(fiberscope.InputError, match="one of the inputs"):
            fiberscope.export_quasars(workspace, out)


def test_a_table_of_targets_is_safe_though_no_workspace_knows_it(tmp_path):
    (tmp_path / "mine.csv").write_text("My list\ntargetid;label\n5;anomaly\n")
    with pytest.raises(fiberscope.InputError, match="no export of fiberscope's"):
        check_output(tmp_path / "mine.csv")
