"""Prepared training spectra on disk, so that memory follows the batch and not their number."""

import io
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from fiberscope.files import atomic
from fiberscope.spectra import Arm, Spectra
from fiberscope.spenderq.inputs import Inputs
from fiberscope.spenderq.network import Network

_REGIONS = {"A": (1045.0, 1185.0), "B": (976.0, 1016.0)}  # rest Å; B has Lyβ and no higher line
_THICK = 3.8  # beyond this redshift, too little flux reaches the continuum to show its level
_FORESTS_KEPT = 1500
_FOREST_PIXELS, _FEWEST_PIXELS = 800, 120
_FOREST_RECORD = np.dtype(
    [("row", "i8"), ("snr", "f4")]
    + [(name, "f4", _FOREST_PIXELS) for name in ("rest", "flux", "ivar")]
)


def _forests(arm: Arm, z: np.ndarray, first_row: int, ends: tuple[float, float]) -> np.ndarray:
    """The pixels of each spectrum's forest, padded with pixels of no weight."""
    records = np.zeros(len(z), _FOREST_RECORD)
    pixel = np.searchsorted(arm.wave, ends[0] * (1 + z))[:, None] + np.arange(_FOREST_PIXELS)
    rest = np.append(arm.wave, np.inf)[pixel.clip(max=len(arm.wave))] / (1 + z[:, None])
    pixel = pixel.clip(max=len(arm.wave) - 1)
    records["row"] = first_row + np.arange(len(z))
    records["rest"] = rest.clip(*ends)
    records["flux"] = np.take_along_axis(arm.flux, pixel, 1)
    records["ivar"] = np.take_along_axis(arm.ivar, pixel, 1) * (rest < ends[1])
    # Judged by the flux outside the forest, or the most transparent forests would be chosen.
    red = np.abs(arm.wave[::8] / (1 + z[:, None]) - 1390) < 110
    weight = arm.ivar[:, ::8] * red
    level = (weight * arm.flux[:, ::8]).sum(axis=1) / weight.sum(axis=1).clip(1e-30)
    records["snr"] = level * np.sqrt(
        np.partition(records["ivar"], -_FEWEST_PIXELS)[:, -_FEWEST_PIXELS]
    )
    records["snr"][z > _THICK] *= 1e-3  # a last resort
    return records


def _read_rows(path: Path, rows: np.ndarray, dtype: str, width: int) -> np.ndarray:
    # Plain reads: the pages of a memory map would count as this process's memory.
    table = np.empty((len(rows), width), dtype)
    with path.open("rb", buffering=0) as file:
        for line, row in zip(table, rows, strict=True):
            file.seek(int(row) * line.nbytes)
            file.readinto(line.data)
    return table


class DiskSet:
    """Rows of flux, weight, z and scale in one file; `masks` names a file of their `keep`.

    `clearest` has the rows of the highest S/N.
    """

    def __init__(self, folder: Path) -> None:
        self._path = folder / "spectra.f4"
        with np.load(folder / "index.npz") as index:
            self._count, self._width = int(index["count"]), len(index["coverage"])
            self.forests = {region: index[region] for region in _REGIONS}
            self.coverage, self.clearest = index["coverage"], index["clearest"]
        self.masks: Path | None = None

    @classmethod
    def build(cls, folder: Path, batches: Iterable[Spectra], kind: type[Network]) -> "DiskSet":
        """Prepare the spectra for a kind of network, unless the folder has them already."""
        if (folder / "index.npz").exists():
            return cls(folder)
        count, coverage, clarity = 0, np.zeros(1, int), [np.zeros(0, "f4")]
        forests = dict.fromkeys(_REGIONS, np.zeros(0, _FOREST_RECORD))
        with atomic(folder / "spectra.f4") as partial, partial.open("wb") as file:
            for spectra in batches:
                arm, z = spectra.merged(), spectra.targets["Z"].to_numpy("f8")
                flux, weight, _, redshift, scale = kind.prepare(arm, z)
                table = np.column_stack([flux, weight, redshift, scale])
                # A spectrum with next to no signal is all noise once it is normalised.
                usable = np.isfinite(table).all(axis=1) & (weight.sum(axis=1) > 30)
                usable &= (kind.redshifts[0] < z) & (z < kind.redshifts[1])
                coverage = coverage + (weight[usable] > 0).sum(axis=0)
                clarity.append(weight[usable].sum(axis=1))
                file.write(table[usable].tobytes())
                arm = arm if usable.all() else arm.take(usable)
                for region, ends in _REGIONS.items():
                    both = np.concatenate([forests[region], _forests(arm, z[usable], count, ends)])
                    forests[region] = both[np.argsort(-both["snr"], kind="stable")[:_FORESTS_KEPT]]
                count += int(usable.sum())
        index = io.BytesIO()
        clearest = np.argsort(-np.concatenate(clarity), kind="stable")[:_FORESTS_KEPT]
        np.savez(
            index, allow_pickle=False, count=count, coverage=coverage, clearest=clearest, **forests
        )
        with atomic(folder / "index.npz") as partial:
            partial.write_bytes(index.getbuffer())
        return cls(folder)

    def __len__(self) -> int:
        return self._count

    def read(self, rows: np.ndarray) -> Inputs:
        table = _read_rows(self._path, rows, "f4", 2 * self._width + 2)
        flux, weight = (each.copy() for each in np.hsplit(table[:, :-2], 2))
        keep = np.ones_like(flux)
        if self.masks is not None:
            width = self.masks.stat().st_size // self._count  # a network may use fewer elements
            keep = _read_rows(self.masks, rows, "u1", width) / np.float32(255)
        return Inputs(flux, weight, keep, table[:, -2].copy(), table[:, -1].copy())

    def write_masks(self, path: Path, masks: Iterable[np.ndarray]) -> None:
        """Store the `keep` of all rows, given in order, and use it from now on."""
        with atomic(path) as partial, partial.open("wb") as file:
            for keep in masks:
                file.write((255 * keep).round().astype("u1").tobytes())
        self.masks = path
