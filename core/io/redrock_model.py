"""Redrock's best-fitting model: from an `rrmodel` file, or from coefficients and templates."""

import os
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fiberscope.errors import InputError
from fiberscope.files import PathLike
from fiberscope.io import desi, fits
from fiberscope.io.redshifts import companion
from fiberscope.smoothing import pixel_edges
from fiberscope.spectra import exact_id

# Mean absorption by the forest: (exponent, {rest wavelength of a Lyman line: optical depth}).
_CALURA = {1215.67: 1, 1025.72: 5.2615, 972.537: 14.356, 949.743: 29.860, 937.804: 53.362}
_FOREST_LAWS = {
    "Calura12": (3.64, {line: 0.0023 / divisor for line, divisor in _CALURA.items()}),
    "Kamble20": (3.182, {1215.67: 0.00554}),
}


class RedrockModel(NamedTuple):
    """The fitted redshift, and by arm the observed wavelengths (Å) and model flux, each (n,)."""

    z: float
    arms: dict[str, tuple[np.ndarray, np.ndarray]]


def redrock_model(
    coadd: PathLike, targetid: int, row: int, templates: PathLike | None = None
) -> RedrockModel:
    """The model of one spectrum, in the data's flux units and at the data's resolution.

    Args:
        coadd: The file of spectra. Its `rrmodel` or `redrock` file is looked for beside it.
        targetid: The spectrum's TARGETID.
        row: Its row in `coadd`.
        templates: A folder of `rrtemplate-*.fits`, used when there is no `rrmodel` file.
            By default, RR_TEMPLATE_DIR.

    Raises:
        InputError: There is no model to be had; the message says what is missing.
    """
    coadd, targetid = Path(coadd), exact_id(targetid)
    if path := companion(coadd, "rrmodel"):
        with fits.opened(path) as hdus:
            place, fit = _find_fit(hdus, path, targetid, row)
            names = [hdu.get_extname().upper() for hdu in hdus]
            arms = [name.removesuffix("_MODEL") for name in names if name.endswith("_MODEL")]
            models = {
                arm: (
                    hdus[f"{arm}_WAVELENGTH"].read().astype("f8"),
                    hdus[f"{arm}_MODEL"][place : place + 1, :][0].astype("f8"),
                )
                for arm in arms
            }
        return RedrockModel(float(fit["Z"]), models)
    if not (path := companion(coadd, "redrock")):
        raise InputError("No redrock or rrmodel file lies beside these spectra")
    if not (folder := templates or os.environ.get("RR_TEMPLATE_DIR")):
        raise InputError("No rrmodel file: set RR_TEMPLATE_DIR to a folder of redrock's templates")
    with fits.opened(path) as hdus:
        _, fit = _find_fit(hdus, path, targetid, row)
        header = dict(hdus[0].read_header())
    if not np.any(fit.get("COEFF")):
        raise InputError(f"{path.name} holds no coefficients for this target")
    if fit.get("FITMETHOD") == "ARCH":
        raise InputError("The fit used archetypes, so its model needs an rrmodel file")
    wave, flux = _evaluate(_template_file(Path(folder), header, fit), fit)
    return RedrockModel(float(fit["Z"]), _observe(coadd, row, wave, flux))


def _find_fit(hdus: Any, path: Path, targetid: int, row: int) -> tuple[int, dict[str, Any]]:
    table = hdus["REDSHIFTS" if "REDSHIFTS" in hdus else "ZBEST"]
    names = ["TARGETID", "Z", "COEFF", "SPECTYPE", "SUBTYPE", "FITMETHOD"]
    columns = fits.read_columns(table, names)
    matches = np.flatnonzero(columns.get("TARGETID", np.empty(0)) == targetid)
    if not len(matches) or "Z" not in columns:
        raise InputError(f"{path.name} holds no fit for this target")
    place = row if row in matches else int(matches[0])
    return place, {name: column[place] for name, column in columns.items()}


def _template_file(folder: Path, header: dict[str, Any], fit: dict[str, Any]) -> Path:
    """The very version that made the fit: the coefficients mean nothing in another's basis."""
    kind, subtype = str(fit.get("SPECTYPE", "")), str(fit.get("SUBTYPE", ""))
    full_name = f"{kind}:::{subtype}" if subtype else kind
    for key, value in header.items():
        if key.startswith("TEMNAM") and str(value).strip() == full_name:
            version = str(header.get(key.replace("NAM", "VER"))).strip().replace("unknown", "0.1")
            usual = f"rrtemplate-{kind}-{subtype or None}-v{version}.fits"
            path = folder / Path(str(header.get(key.replace("NAM", "FIL"), usual)).strip()).name
            if not path.exists():
                raise InputError(f"The template {path.name} is not in {folder}")
            return path
    raise InputError(f"The redrock file does not say which {full_name} template it used")


@lru_cache(maxsize=16)
def _read_template(path: Path) -> tuple[np.ndarray, np.ndarray, str]:
    """Rest wavelengths (m,), basis (k, m), and the name of the forest's law."""
    with fits.opened(path) as hdus:
        basis, header = hdus["BASIS_VECTORS"].read(), hdus["BASIS_VECTORS"].read_header()
    wave = header["CRVAL1"] + header["CDELT1"] * np.arange(basis.shape[1])
    is_new_quasar = header.get("RRTYPE") == "QSO" and str(header.get("VERSION")) == "1.1"
    law = header.get("RRIGM") or ("Kamble20" if is_new_quasar else "Calura12")
    return 10**wave if header.get("LOGLAM") else wave, basis.astype("f8"), str(law).strip()


def _evaluate(template: Path, fit: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    rest, basis, law = _read_template(template)
    count = min(len(basis), len(fit["COEFF"]))
    wave, flux = rest * (1 + fit["Z"]), fit["COEFF"][:count] @ basis[:count]
    exponent, depths = _FOREST_LAWS.get(law, (0, {}))
    for line, depth in depths.items():
        blueward = rest < line
        flux[blueward] *= np.exp(-depth * (wave[blueward] / line) ** exponent)
    return wave, flux


def _observe(
    coadd: Path, row: int, wave: np.ndarray, flux: np.ndarray
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Average the model into each arm's pixels, and blur it as the spectrograph did."""
    from scipy.sparse import dia_array  # not on the way to the first spectrum

    arms = {}
    with fits.opened(coadd) as hdus:
        for arm, grid in desi.read_grids(hdus, coadd).items():
            model = _pixel_means(wave, flux, pixel_edges(grid))
            if f"{arm}_RESOLUTION" in hdus:
                bands = hdus[f"{arm}_RESOLUTION"][row : row + 1, :, :][0].astype("f8")
                offsets = len(bands) // 2 - np.arange(len(bands))
                model = dia_array((bands, offsets), shape=(len(grid), len(grid))) @ model
            arms[arm] = grid, model
    return arms


def _pixel_means(wave: np.ndarray, flux: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The mean of the straight lines through (wave, flux) between edges; NaN beyond `wave`."""
    knots = np.union1d(wave[(wave > edges[0]) & (wave < edges[-1])], edges)
    values = np.interp(knots, wave, flux, left=np.nan, right=np.nan)
    areas = np.diff(knots) * (values[1:] + values[:-1]) / 2
    return np.add.reduceat(areas, np.searchsorted(knots, edges[:-1])) / np.diff(edges)
