"""Prepared training spectra on disk, so that memory follows the batch and not their number."""

import io
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch

from fiberscope.files import atomic
from fiberscope.spectra import Arm, Spectra
from fiberscope.spenderq.inputs import Inputs
from fiberscope.spenderq.network import Network

_FOREST = (1045.0, 1185.0)  # rest Å
_FORESTS_KEPT = 1500
_FOREST_PIXELS = 800
_FOREST_RECORD = np.dtype(
    [("row", "i8"), ("snr", "f4")]
    + [(name, "f4", _FOREST_PIXELS) for name in ("rest", "flux", "ivar")]
)


def _forests(arm: Arm, z: np.ndarray, first_row: int) -> np.ndarray:
    """The pixels of each spectrum's forest, padded with pixels of no weight."""
    records = np.zeros(len(z), _FOREST_RECORD)
    pixel = np.searchsorted(arm.wave, _FOREST[0] * (1 + z))[:, None] + np.arange(_FOREST_PIXELS)
    rest = np.append(arm.wave, np.inf)[pixel.clip(max=len(arm.wave))] / (1 + z[:, None])
    pixel = pixel.clip(max=len(arm.wave) - 1)
    records["row"] = first_row + np.arange(len(z))
    records["rest"] = rest.clip(*_FOREST)
    records["flux"] = np.take_along_axis(arm.flux, pixel, 1)
    records["ivar"] = np.take_along_axis(arm.ivar, pixel, 1) * (rest < _FOREST[1])
    # Judged by the flux outside the forest, or the most transparent forests would be chosen.
    red = np.abs(arm.wave[::8] / (1 + z[:, None]) - 1390) < 110
    weight = arm.ivar[:, ::8] * red
    level = (weight * arm.flux[:, ::8]).sum(axis=1) / weight.sum(axis=1).clip(1e-30)
    records["snr"] = level * np.sqrt(np.quantile(records["ivar"], 0.8, axis=1))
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
    """Rows of flux, weight, z and scale in one file; `masks` names a file of their `keep`."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "spectra.f4"
        with np.load(folder / "index.npz") as index:
            self._count, self._width = int(index["count"]), int(index["width"])
            self._forests = index["forests"]
        self.masks: Path | None = None

    @classmethod
    def build(cls, folder: Path, batches: Iterable[Spectra], kind: type[Network]) -> "DiskSet":
        """Prepare the spectra for a kind of network, unless the folder has them already."""
        if (folder / "index.npz").exists():
            return cls(folder)
        count, width, forests = 0, 0, np.zeros(0, _FOREST_RECORD)
        with atomic(folder / "spectra.f4") as partial, partial.open("wb") as file:
            for spectra in batches:
                arm, z = spectra.merged(), spectra.targets["Z"].to_numpy("f8")
                flux, weight, _, redshift, scale = kind.prepare(arm, z)
                table = torch.cat([flux, weight, redshift[:, None], scale[:, None]], dim=1)
                # A spectrum with next to no signal is all noise once it is normalised.
                usable = (table.isfinite().all(dim=1) & (weight.sum(dim=1) > 30)).numpy()
                file.write(table.numpy()[usable].tobytes())
                forests = np.concatenate([forests, _forests(arm.take(usable), z[usable], count)])
                forests = forests[np.argsort(-forests["snr"], kind="stable")[:_FORESTS_KEPT]]
                count, width = count + int(usable.sum()), flux.shape[1]
        index = io.BytesIO()
        np.savez(index, count=count, width=width, forests=forests)
        with atomic(folder / "index.npz") as partial:
            partial.write_bytes(index.getbuffer())
        return cls(folder)

    def __len__(self) -> int:
        return self._count

    def read(self, rows: np.ndarray) -> Inputs:
        table = torch.from_numpy(_read_rows(self._path, rows, "f4", 2 * self._width + 2))
        flux, weight = (each.contiguous() for each in table[:, :-2].chunk(2, dim=1))
        keep = torch.ones_like(flux)
        if self.masks is not None:
            keep = torch.from_numpy(_read_rows(self.masks, rows, "u1", self._width)) / 255
        return Inputs(flux, weight, keep, table[:, -2].clone(), table[:, -1].clone())

    def brightest_forests(self) -> np.ndarray:
        return self._forests

    def write_masks(self, path: Path, masks: Iterable[torch.Tensor]) -> None:
        """Store the `keep` of all rows, given in order, and use it from now on."""
        with atomic(path) as partial, partial.open("wb") as file:
            for keep in masks:
                file.write((255 * keep).round().to(torch.uint8).cpu().numpy().tobytes())
        self.masks = path
