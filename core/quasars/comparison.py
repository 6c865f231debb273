"""A workspace's continua beside a mock's true ones, or picca's."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from fiberscope.errors import InputError
from fiberscope.files import PathLike, path_list
from fiberscope.instruments import instruments_of
from fiberscope.io.continua import picca_regions, read_picca, read_true_continua
from fiberscope.quasars.catalogue import quasar_catalogue
from fiberscope.quasars.continua import DECODING, continua, regrid
from fiberscope.spectra import KEY
from fiberscope.workspace import Workspace

REST_WAVE = np.arange(912.0, 3000, 2)
AFFE_RANGE = 1040, 1200  # rest Å, as in the SpenderQ paper's equation 1
_CHUNK = 1000
_TRANSMISSION_BINS = np.arange(3000, 11001, 50)  # observed Å


@dataclass(frozen=True, repr=False)
class ContinuumComparison:
    """N quasars' continua, each array (N, M) at `rest_wave` (Å), and NaN where there is none.

    Attributes:
        quasars: `quasar_catalogue`'s rows, with SNR; AFFE and BIAS (the median residual over the
            same range) if the truth is known; and PICCA_AFFE where picca has a continuum.
        ours, truth: Unabsorbed continua.
        picca: Its CONT, which estimates the continuum times the mean transmission.
        transmission: That mean, measured on picca's forests against `reference`.
    """

    rest_wave: ClassVar[np.ndarray] = REST_WAVE

    workspace: Workspace
    quasars: pd.DataFrame
    ours: np.ndarray
    truth: np.ndarray | None
    picca: np.ndarray | None
    transmission: np.ndarray | None

    def __repr__(self) -> str:
        names = [name for name in ("AFFE", "BIAS", "PICCA_AFFE") if name in self.quasars]
        medians = ", ".join(f"{name} {self.quasars[name].median():.3f}" for name in names)
        against = "our continua" if self.truth is None else "the true continua"
        return f"{len(self.quasars):,} quasars against {against}; median {medians}"

    @property
    def reference(self) -> np.ndarray:
        """The truth or, failing that, ours."""
        return self.ours if self.truth is None else self.truth

    def residuals(self) -> dict[str, np.ndarray]:
        """By method, its estimate over what it should have found, minus 1."""
        reference = np.where(self.reference > 0, self.reference, np.nan)
        found = {} if self.truth is None else {"fiberscope": self.ours / reference - 1}
        if self.picca is not None:
            found["picca"] = self.picca / (self.transmission * reference) - 1
        return found

    def take(self, rows: Any) -> "ContinuumComparison":
        """Some of the quasars, by position or by a flag for each."""
        rows = np.asarray(rows)
        arrays = {name: value for name, value in vars(self).items() if type(value) is np.ndarray}
        quasars = self.quasars.iloc[rows].reset_index(drop=True)
        return replace(self, quasars=quasars, **{name: arrays[name][rows] for name in arrays})


def compare_continua(
    workspace: PathLike | Workspace,
    *,
    truth: PathLike | None = None,
    picca: PathLike | Iterable[PathLike] = (),
    count: int = 10_000,
    **which: Any,
) -> ContinuumComparison:
    """Put the scanned quasars' continua beside others, matched by TARGETID.

    Args:
        workspace: What was scanned.
        truth: A mock's `truth` file, or a folder with such files anywhere under it.
        picca: Folders with picca's delta files anywhere under them, for any regions of the forest.
        count: Of more quasars than this, a random sample. Each takes 17 kB of memory.
        **which: As for `quasar_catalogue`, such as `without_bals=True`.
    """
    workspace = Workspace(workspace)
    regions = [files for path in path_list(picca) for files in picca_regions(path)]
    if truth is None and not regions:
        raise InputError("Give true continua (truth=) or picca's (picca=) to compare with")
    quasars = quasar_catalogue(workspace, **which).drop_duplicates("TARGETID")
    if len(quasars) > count:
        quasars = quasars.sample(count, random_state=0).sort_index()
    quasars = quasars.merge(workspace.lookup(quasars, ["SNR"]))
    ours = _ours(workspace, quasars)
    true = None if truth is None else np.where(np.isnan(ours), np.nan, _truth(Path(truth), quasars))
    comparison = ContinuumComparison(workspace, quasars, ours, true, None, None)
    cont, transmission = np.full((2, *ours.shape), np.nan, "f4")
    if regions:
        for region in regions:
            _add_picca(region, comparison, cont, transmission)
        if np.isnan(cont).all():
            raise InputError(f"{regions[0][0].parent}: no LOS_ID is a scanned quasar's TARGETID")
        comparison = replace(comparison, picca=cont, transmission=transmission)
    compared = np.isfinite(cont if true is None else true).any(axis=1)
    return _scored(comparison.take(compared))


def _ours(workspace: Workspace, quasars: pd.DataFrame) -> np.ndarray:
    """Only where the instrument sees, since a mock's truth goes further."""
    parts = []
    for start in range(0, len(quasars), _CHUNK):
        rows = workspace.lookup(quasars[start : start + _CHUNK][KEY], [*DECODING, "INSTRUMENT"])
        fitted = continua(workspace, rows, std=False)
        parts.append(regrid(fitted.continuum, fitted.rest_wave, REST_WAVE))
        for curve, z, instrument in zip(parts[-1], fitted.z, instruments_of(rows), strict=True):
            if ends := [end / (1 + z) for arm in instrument.arms.values() for end in arm.wave]:
                curve[REST_WAVE.clip(min(ends), max(ends)) != REST_WAVE] = np.nan
    return np.vstack(parts)


def _places(quasars: pd.DataFrame) -> dict[int, tuple[int, np.ndarray]]:
    """By TARGETID, the row, and its observed wavelengths."""
    pairs = enumerate(zip(quasars["TARGETID"].tolist(), quasars["QSO_Z"].tolist(), strict=True))
    return {targetid: (row, REST_WAVE * (1 + z)) for row, (targetid, z) in pairs}


def _truth(path: Path, quasars: pd.DataFrame) -> np.ndarray:
    places, curves = _places(quasars), np.full((len(quasars), len(REST_WAVE)), np.nan, "f4")
    for each in read_true_continua(path, places):
        row, wave = places[each.targetid]
        curves[row] = np.interp(wave, each.wave, each.continuum, np.nan, np.nan)
    if np.isnan(curves).all():
        raise InputError(f"{path}: has none of the scanned quasars' TARGETIDs")
    return curves


def _add_picca(
    files: list[Path], comparison: ContinuumComparison, cont: np.ndarray, transmission: np.ndarray
) -> None:
    """Fill in one region. Each has a mean transmission of its own, as Lyβ absorbs in only some."""
    places, spans = _places(comparison.quasars), []
    product, square, middle = np.zeros((3, len(_TRANSMISSION_BINS) + 1))
    for forest in read_picca(files, places):
        row, wave = places[forest.targetid]
        if not len(forest.wave):
            continue
        inside = slice(*np.searchsorted(wave, forest.wave[[0, -1]]))
        cont[row, inside] = np.interp(wave[inside], forest.wave, forest.cont)
        spans.append((row, inside, wave[inside]))
        # The least-squares factor between the flux and the reference, both over CONT.
        ratio = np.nan_to_num(np.interp(forest.wave, wave, comparison.reference[row]) / forest.cont)
        bins, weight = np.digitize(forest.wave, _TRANSMISSION_BINS), forest.weight * ratio
        product += np.bincount(bins, weight * (1 + forest.delta), len(product))
        square += np.bincount(bins, weight * ratio, len(product))
        middle += np.bincount(bins, weight * ratio * forest.wave, len(product))
    if not (seen := square > 0).any():
        return
    mean = middle[seen] / square[seen], product[seen] / square[seen]
    for row, inside, wave in spans:
        transmission[row, inside] = np.interp(wave, *mean)


def _scored(comparison: ContinuumComparison) -> ContinuumComparison:
    columns, forest = {}, slice(*np.searchsorted(REST_WAVE, AFFE_RANGE))
    for name, residuals in comparison.residuals().items():
        pixels = pd.DataFrame(residuals[:, forest])
        columns["PICCA_AFFE" if name == "picca" else "AFFE"] = pixels.abs().mean(axis=1)
        if name != "picca":
            columns["BIAS"] = pixels.median(axis=1)
    return replace(comparison, quasars=comparison.quasars.assign(**columns))
