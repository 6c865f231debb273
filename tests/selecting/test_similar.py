import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from typer import Typer
from typer.testing import CliRunner

from fiberscope.cli.similar import similar as command
from fiberscope.errors import InputError
from fiberscope.labels.label import observations_of
from fiberscope.qa.likeness import describe
from fiberscope.selecting import vectors
from fiberscope.selecting.similar import nearest, similar
from fiberscope.spectra import KEY, Arm, Spectra
from fiberscope.viewing.ranking import class_likeness
from fiberscope.workspace import Workspace
from tests.samples import FIRST_ID, store_rows

IDS = FIRST_ID + np.arange(300)


@pytest.fixture
def quasars(tmp_path, monkeypatch):
    """300 quasars in three batches, read in as many blocks, and their latents."""
    monkeypatch.setattr(vectors, "BLOCK", 100)
    workspace = Workspace(tmp_path / "workspace", create=True)
    latents = np.random.default_rng(0).normal(size=(300, 6)).astype("f4")
    latents[::20, 0] += 6  # a rare family
    rows = pd.DataFrame({"TARGETID": IDS, "LATENT": list(latents), "MODEL": "one", "Z": IDS % 4})
    for tile in range(3):
        store_rows(workspace, f"{tile}-thru20220202", rows[100 * tile : 100 * tile + 100])
    return workspace, latents


@pytest.mark.parametrize("named", [[7], [7, 150, 299], range(40)])
def test_the_nearest_are_those_of_a_direct_search(quasars, named):
    workspace, latents = quasars
    distances = cdist(latents, latents[named]).min(axis=1)
    expected = np.argsort(distances)[len(named) :]
    found = similar(workspace, IDS[named], 25)
    assert found["TARGETID"].tolist() == IDS[expected[:25]].tolist()
    assert found["DISTANCE"].to_numpy() == pytest.approx(distances[expected[:25]], abs=1e-4)
    even = [targetid for targetid in IDS[expected] if targetid % 4 == 2]
    assert similar(workspace, IDS[named], 999, where="z == 2")["TARGETID"].tolist() == even


def test_a_new_scan_is_searched_but_no_target_twice_nor_another_model(quasars):
    workspace, latents = quasars
    before = similar(workspace, IDS[7], 5)["TARGETID"].tolist()
    twins = pd.DataFrame(
        {"TARGETID": [1, 1, IDS[7]], "SLOT": [0, 1, 0], "LATENT": [latents[7]] * 3}
    )
    store_rows(workspace, "8-thru20220202", twins.assign(MODEL="one"))
    store_rows(workspace, "0-thru20220101", twins[:1].assign(TARGETID=2, MODEL="one"))
    store_rows(workspace, "9-thru20220202", twins[:1].assign(TARGETID=3, MODEL="2", LATENT=[[0.0]]))
    found = similar(workspace, IDS[7], 6)
    assert found["TARGETID"].tolist() == [1, *before]
    assert "another model" in found.attrs["note"]

    kept = sorted(workspace.path.glob("cache/vectors/quasar/*"))
    kept[0].write_bytes(b"cut short")
    workspace.result_path("test", "8-thru20220202").unlink()
    assert similar(workspace, IDS[7], 5)["TARGETID"].tolist() == before
    assert len(list(workspace.path.glob("cache/vectors/quasar/*"))) == len(kept)


def test_a_scan_leaves_the_first_search_only_the_last_block_to_read(quasars, monkeypatch):
    workspace, read, reads = quasars[0], vectors._read, []
    vectors.prepare_vectors(workspace)
    monkeypatch.setattr(vectors, "_read", lambda *given: reads.append(given[1]) or read(*given))
    found = similar(workspace, IDS[7], 299)
    assert len(found) == 299 and "BAL_TYPE" in found and [len(each) for each in reads] == [1]


def test_what_is_hidden_is_neither_an_example_nor_found(quasars):
    workspace, _ = quasars
    rows, hidden = workspace.table()[KEY], frozenset(IDS[:200].tolist())
    assert nearest(workspace, rows[-1:], 500, hidden=hidden).rows["TARGETID"].min() == IDS[200]
    with pytest.raises(InputError, match="campaign hides"):
        nearest(workspace, rows[:1], 5, hidden=hidden)


def test_the_command_writes_exact_ids_and_names_what_is_wrong(quasars, tmp_path):
    workspace, _ = quasars
    app, out = Typer(), tmp_path / "alike.csv"
    app.command()(command)

    def run(*words):
        return CliRunner().invoke(app, [*map(str, words), "-w", str(workspace.path)])

    assert "Wrote 3 rows" in run(IDS[0], IDS[1], "--count", 3, "--out", out).output
    expected = similar(workspace, IDS[:2], 3)["TARGETID"].tolist()
    assert pd.read_csv(out)["TARGETID"].tolist() == expected
    assert str(expected[0]) in run(IDS[0], IDS[1]).output
    assert "TARGETID 5 has not been scanned" in str(run(5).exception)
    assert "scan its batch again" in str(run(IDS[0], "--by", "object").exception)


def test_labelling_and_reranking_finds_a_rare_family(quasars):
    workspace, _ = quasars
    keys, rare = workspace.table()[KEY], np.arange(300) % 20 == 0
    spectra, seen = observations_of(keys), [0]
    for _ in range(6):
        verdicts = {spectra[row]: "FeLoBAL" if rare[row] else "HiBAL" for row in seen}
        order = np.argsort(-class_likeness(workspace, keys, verdicts, "FeLoBAL"))
        seen += order[~np.isin(order, seen)][:4].tolist()
    assert rare[seen].sum() == rare.sum()


def described(seed, z, emission, step):
    """Galaxies with a 4000 Å break or else emission lines, and a `step` that their model lacks."""
    rng, wave = np.random.default_rng(seed), np.arange(3600, 9800, 1.0)
    rest = wave / (1 + z[:, None])
    lines = sum(8 * np.exp(-(((rest - line) / 3) ** 2)) for line in (3729, 5008, 6565))
    model = np.where(emission[:, None], 1 + lines, 1 - 0.5 * (rest < 4000))
    model *= rng.uniform(1, 20, (len(z), 1))
    flux = model * (1 + step[:, None] * (wave > 7600)) + rng.normal(0, 1, model.shape)
    arm = Arm(wave, flux.astype("f4"), np.ones(flux.shape, "f4"), np.zeros(flux.shape, "u4"))
    rows = pd.DataFrame({"TARGETID": IDS[: len(z)] + 1000 * seed, "SPECTYPE": "GALAXY", "Z": z})
    binned = (part.reshape(len(part), -1, 20).mean(axis=2) for part in (wave[None], flux, model))
    [centres], means, expected = binned
    vectors = describe(Spectra({"A": arm}, rows), centres, means, 20 + 0 * means, expected, z)
    return rows.assign(**vectors, CANDIDATE=step != 0, KIND=np.where(step != 0, "arm_step", None))


def test_objects_are_alike_at_rest_and_faults_by_their_residuals(tmp_path):
    workspace, number = Workspace(tmp_path, create=True), np.arange(40)
    emission, step = number % 2 == 0, np.select([number < 4, number < 8], [0.4, -0.4], 0)
    for tile in (1, 2):
        z = np.random.default_rng(tile).uniform(0.05, 0.45, 40)
        store_rows(workspace, f"{tile}-thru20220101", described(tile, z, emission, step))
    store_rows(workspace, "3-thru20220101", pd.DataFrame({"TARGETID": [1], "SPECTYPE": "GALAXY"}))

    def alike(row, count):
        found = similar(workspace, IDS[row] + 1000, count)
        return (found["TARGETID"] - FIRST_ID) % 1000, set(found["ALIKE_AS"]), found.attrs["note"]

    for row in (20, 21):
        rows, spaces, note = alike(row, 30)
        assert spaces == {"object"} and (emission[rows] == emission[row]).all()
        assert "scan them again" in note
    for row in (0, 5):
        rows, spaces, _ = alike(row, 7)
        assert spaces == {"fault"} and (step[rows] == step[row]).all()
