import h5py
import numpy as np
import pytest

from fiberscope.errors import InputError
from fiberscope.io.redrock_fits import Fit, redrock_fits
from tests.samples import FIRST_ID

FIELDS = {"z": "f8", "chi2": "f4", "zwarn": "i4", "spectype": "S6", "subtype": "S20", "znum": "i1"}


def test_fits_come_best_first_or_the_message_says_why_not(tmp_path):
    coadd, details = tmp_path / "coadd-0-1-thru20220101.fits.gz", "rrdetails-0-1-thru20220101.h5"
    with pytest.raises(InputError, match=details):
        redrock_fits(coadd, FIRST_ID)

    rows = [(2.5, 8030, 0, b"QSO", b"HIZ", 1), (0.5, 8000, 4, b"GALAXY", b"", 0)]
    with h5py.File(tmp_path / details, "w") as file:
        file[f"zfit/{FIRST_ID}/zfit"] = np.array(rows, list(FIELDS.items()))
    expected = [Fit(0.5, "GALAXY", "", 0, 4), Fit(2.5, "QSO", "HIZ", 30, 0)]
    assert redrock_fits(coadd, FIRST_ID) == expected
    with pytest.raises(InputError, match="no fit for this target"):
        redrock_fits(coadd, FIRST_ID + 1)

    (tmp_path / details).write_bytes(b"cut short")
    with pytest.raises(InputError, match="damaged"):
        redrock_fits(coadd, FIRST_ID)
