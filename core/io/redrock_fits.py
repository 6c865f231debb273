"""Redrock's best few fits to a target, from the HDF5 file of details beside the spectra."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from fiberscope.errors import InputError
from fiberscope.files import PathLike
from fiberscope.io import fits
from fiberscope.spectra import exact_id

_PREFIXES = "rrdetails", "redrock"  # the second was its name while the results' was `zbest`


class Fit(NamedTuple):
    """One minimum of χ² over redshift. `deltachi2` is how far it lies above the best fit's."""

    z: float
    spectype: str
    subtype: str
    deltachi2: float
    zwarn: int


def redrock_fits(coadd: PathLike, targetid: int) -> list[Fit]:
    """A target's fits, best first.

    Raises:
        InputError: There are none to be had; the message says what is missing.
    """
    coadd = Path(coadd)
    rest = fits.stem(coadd).partition("-")[2]
    paths = [coadd.with_name(f"{prefix}-{rest}.h5") for prefix in _PREFIXES]
    if not (path := next(filter(Path.exists, paths), None)):
        raise InputError(f"Redrock's other fits are in {paths[0].name}, which is not beside these")
    import h5py  # not on the way to the first spectrum

    try:
        with h5py.File(path, locking=False) as file:  # a read-only file system has no locks
            table = file.get(f"zfit/{exact_id(targetid)}/zfit")
            if table is None:
                raise InputError(f"{path.name} holds no fit for this target")
            rows = np.sort(table[:], order="znum")
        best = float(rows["chi2"][0])
        return [
            Fit(float(z), kind.decode().strip(), subtype.decode().strip(), chi2 - best, zwarn)
            for z, kind, subtype, chi2, zwarn in rows[
                ["z", "spectype", "subtype", "chi2", "zwarn"]
            ].tolist()
        ]
    except (OSError, KeyError, ValueError, IndexError) as error:
        raise InputError(f"{path.name} is damaged, or is not redrock's") from error
