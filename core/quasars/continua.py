"""A workspace's quasars: measuring them in a scan, and decoding their continua afterwards."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from fiberscope.errors import InputError
from fiberscope.files import PathLike
from fiberscope.spectra import Spectra
from fiberscope.spenderq.absorption.doublets import find_doublets
from fiberscope.spenderq.absorption.forest import cut_forests
from fiberscope.spenderq.absorption.troughs import measure_troughs
from fiberscope.spenderq.inference import Continua, decode, reconstruct
from fiberscope.spenderq.model import Model, load_model
from fiberscope.spenderq.threads import one_thread
from fiberscope.workspace import Workspace

_CHUNK = 512  # quasars in memory at once, on every pixel


@lru_cache(maxsize=2)
def _model(folder: Path, name: str) -> Model:
    return load_model(folder / "models" / name)


def describe_quasars(workspace: Workspace, model: str, quasars: Spectra) -> pd.DataFrame:
    """The stored columns of each quasar: its fit, BAL indices, doublets and mean transmission."""
    with one_thread():
        network = _model(workspace.path, model)
        starts = range(0, len(quasars), _CHUNK)
        parts = [_describe(network, quasars.take(slice(i, i + _CHUNK))) for i in starts]
    return pd.concat(parts, ignore_index=True).assign(MODEL=model)


def _describe(model: Model, quasars: Spectra) -> pd.DataFrame:
    arm = quasars.merged()
    fits = reconstruct(model, Spectra({"merged": arm}, quasars.targets))
    continuum = decode(model, fits, std=False).observed(arm.wave)[0]
    z = quasars.targets["Z"].to_numpy(float)
    pixels = arm.wave, arm.flux, arm.ivar, np.ascontiguousarray(continuum, "f4"), z
    indices = measure_troughs(*pixels)
    # Noise can break a trough into runs of pixels too short to count. That is no measurement of 0.
    indices.loc[(fits["BAL_PROBABILITY"] > 0.5) & ~(indices["AI"] > 0), ["BI", "AI"]] = np.nan
    return fits.join(indices).assign(
        ABSORBERS=find_doublets(*pixels), TRANSMISSION=cut_forests(arm, continuum, z).mean()
    )


def continua(workspace: PathLike | Workspace, rows: pd.DataFrame, std: bool = True) -> Continua:
    """Decode the continua of stored quasars, in the order of `rows`.

    Args:
        workspace: Where they were scanned.
        rows: At least the `KEY` columns, such as rows of `quasar_catalogue`.
        std: Whether to compute the uncertainty too.
    """
    workspace, count = Workspace(workspace), len(rows)
    if "FIT_STATE" not in rows:
        rows = workspace.lookup(rows)
    if not count or rows["MODEL"].count() != count:
        raise InputError("Only scanned quasars with 2.1 < z < 3.5 have a continuum")
    groups = rows.groupby("MODEL").indices
    parts = [
        decode(_model(workspace.path, name), rows.iloc[at], std) for name, at in groups.items()
    ]
    if len(parts) == 1:
        return parts[0]
    wave, order = parts[0].rest_wave, np.argsort(np.concatenate(list(groups.values())))

    def joined(name: str) -> np.ndarray:
        return np.vstack([regrid(getattr(p, name), p.rest_wave, wave) for p in parts])[order]

    z = np.concatenate([part.z for part in parts])[order]
    return Continua(wave, joined("continuum"), joined("std") if std else None, z)


def regrid(curves: np.ndarray, wave: np.ndarray, new_wave: np.ndarray) -> np.ndarray:
    """(N, M) curves on another rest grid, for a workspace scanned with models of both kinds."""
    if np.array_equal(wave, new_wave):
        return curves
    return np.array([np.interp(new_wave, wave, curve, np.nan, np.nan) for curve in curves], "f4")
