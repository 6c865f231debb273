import shutil

import pytest

from fiberscope import compare
from fiberscope.io.batches import find_batches
from fiberscope.io.reading import read_batch
from fiberscope.workspace import Workspace
from tests.samples import make_spectra, store_rows, write_petal


def release(root, spectra, **columns):
    write_petal(root, spectra, production=root.name)
    [batch], _ = find_batches(root)
    workspace = Workspace(root / "w", create=True)
    rows = read_batch(batch).targets.assign(**columns)
    store_rows(workspace, batch.name, rows, production=root.name, files=batch.files)
    return workspace


@pytest.mark.parametrize("files_kept", [True, False])
def test_a_fault_is_fixed_only_where_the_later_release_has_data(tmp_path, files_kept):
    fault = {"CANDIDATE": True, "WAVE_MIN": 8000, "WAVE_MAX": 8500}
    before = release(tmp_path / "iron", make_spectra(4), **fault)
    spectra = make_spectra(4)
    for arm in spectra.arms.values():
        arm.ivar[1] = 0
    spectra.arms["Z"].ivar[2] = spectra.arms["B"].ivar[3] = 0
    after = release(tmp_path / "loa", spectra, SNR=[5, 0, 5, 5])
    if not files_kept:
        shutil.rmtree(tmp_path / "loa/tiles")
    expected = ["fixed", "removed", "removed" if files_kept else "fixed", "fixed"]
    assert compare(before, after)["STATUS"].tolist() == expected
