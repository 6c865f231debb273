import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

from fiberscope.io.batches import find_batches
from fiberscope.io.reading import read_batch
from fiberscope.qa.faults.detector import detect
from tests.qa.planting import plant, real_desi, spoil_stars


def read(*paths):
    return [read_batch(batch) for batch in find_batches(list(paths))[0]]


@pytest.fixture(scope="module")
def stars(real_data):
    return read(real_data / "stars")[0]


def test_the_labelled_stars(real_data, stars):
    table = stars.targets.join(detect(stars).table)
    labelled = pd.read_csv(real_data / "stars/verdicts.csv").merge(table)
    assert labelled["CANDIDATE"].tolist() == (labelled["VERDICT"] == "faulty").tolist()
    assert labelled["KIND"][3:5].tolist() == ["excess_noise"] * 2
    assert table["CANDIDATE"].sum() - labelled["CANDIDATE"].sum() <= 10


def test_overstated_errors_are_no_dropout_in_a_batch_of_one(real_data, stars):
    healthy = pd.read_csv(real_data / "stars/verdicts.csv").query("VERDICT == 'healthy'")
    for row in np.flatnonzero(stars.targets["TARGETID"].isin(healthy["TARGETID"])):
        assert not detect(stars.take([row])).table["CANDIDATE"][0]


def test_faults_planted_in_stars(stars):
    spoiled = spoil_stars(stars, np.arange(0, len(stars), 20), seed=0)
    table, faulty = detect(spoiled).table, spoiled.targets["FAULT"].notna()
    assert table["CANDIDATE"][faulty].mean() > 0.8
    assert average_precision_score(faulty, table["SCORE"]) > 0.8


@pytest.mark.parametrize("name", ["spec-1372-*", "spec-1737-*"])
@pytest.mark.parametrize("listed", [True, False])
def test_coronal_lines_are_novel_and_no_fault(real_data, assessed, name, listed):
    [spectra] = read(*real_data.glob(f"sdss/{name}"))
    if not listed:
        spectra.targets["Z"] = np.nan
    found = detect(spectra).table.iloc[0]
    assert not found["CANDIDATE"]
    assert not listed or found["NOVELTY"] > assessed.table["NOVELTY"].quantile(0.95)


@pytest.mark.parametrize("name", ["spec-10000-57346-0004.fits", "spec-7102-56666-0464.fits"])
def test_sky_residuals_are_named_so(real_data, name):
    assert detect(read(real_data / "sdss" / name)[0]).table["KIND"][0] == "sky_residual"


def test_desi_spectra_in_a_mock_tile(real_data, healthy):
    real = real_desi(real_data)
    assert len(real) > 30
    assert detect(plant(real, healthy)).table["CANDIDATE"][: len(real)].sum() <= 2


def test_boss_plates(real_data):
    table = pd.concat(detect(plate).table for plate in read(real_data / "boss"))
    assert len(table) == 79
    assert table["CANDIDATE"].sum() <= 4
