"""A workspace's quasars: measuring them in a scan, and decoding their continua afterwards."""

from collections.abc import Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fiberscope.assets import BUNDLED_MODEL
from fiberscope.errors import InputError
from fiberscope.files import PathLike
from fiberscope.io.conversion import as_spectra
from fiberscope.spectra import KEY, Spectra
from fiberscope.spenderq import inference
from fiberscope.spenderq.inference import Columns, Continua, decode
from fiberscope.spenderq.measuring import Absorption, absorption_of, measure, measure_columns
from fiberscope.spenderq.model import Model, load_model
from fiberscope.threads import one_thread
from fiberscope.transitions import DOUBLETS
from fiberscope.workspace import Workspace

DECODING = ["MODEL", "FIT_STATE", "QSO_Z"]  # the columns that give a continuum


@lru_cache(maxsize=2)
def _model(folder: Path, name: str) -> Model:
    return load_model(folder / "models" / name)


@cache
def _bundled() -> Model:
    return load_model(BUNDLED_MODEL)


def describe_quasars(
    workspace: Workspace, model: str, spectra: Spectra, rows: np.ndarray
) -> tuple[np.ndarray, Columns]:
    """Of the quasars at `rows`, those whose redshift the model reaches, and their columns."""
    network = _model(workspace.path, model)
    (low, high), size = network.members[0].redshifts, network.members[0].chunk
    z = spectra.targets["Z"].to_numpy(float)
    if not len(rows := rows[(low < z[rows]) & (z[rows] < high)]):
        return rows, {}
    # In order of redshift, so that a chunk's spectra cover much the same bins.
    rows = rows[np.argsort(z[rows], kind="stable")] if len(rows) > size else rows
    with one_thread():
        parts = [
            measure_columns(network, spectra if len(at) == len(z) else spectra.take(at))
            for at in np.array_split(rows, -(-len(rows) // size))
        ]
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return rows, columns | {"MODEL": np.full(len(rows), model)}


def rehearse() -> None:
    """Reach every kernel that a scan needs for quasars, on made-up data, and so compile them."""
    from fiberscope.quasars.communities import find_clusters

    find_clusters(np.array([[0, 1], [1, 0]]), np.ones((2, 2)), np.ones((2, 2), bool))
    rest = np.arange(1000, 1700, 0.25)
    flux = 1 + 3 * np.exp(-(((rest - 1216) / 12) ** 2)) + np.exp(-(((rest - 1549) / 15) ** 2))
    flux *= (rest / 1700) ** -1.5 * (np.abs(rest - 1120) > 4)  # a damped system
    for line in DOUBLETS["CIV"]:
        flux *= 1 - 0.6 * np.exp(-(((rest - 0.95 * line) / 0.4) ** 2))
    with one_thread():
        measure(_bundled(), Spectra.from_arrays(3.6 * rest, flux, np.full_like(flux, 50), Z=2.6))


def continua(workspace: PathLike | Workspace, rows: pd.DataFrame, std: bool = True) -> Continua:
    """Decode the continua of stored quasars, in the order of `rows`.

    Args:
        workspace: Where they were scanned.
        rows: At least the `KEY` columns, such as rows of `quasar_catalogue`.
        std: Whether to compute the uncertainty too.
    """
    workspace, count = Workspace(workspace), len(rows)
    if "FIT_STATE" not in rows:
        rows = workspace.lookup(rows, DECODING)
    if not count or rows["MODEL"].count() != count:
        raise InputError("Only scanned quasars in their model's range of redshift have a continuum")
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


def reconstruct(things: Any, model: PathLike | None = None) -> Continua:
    """The continua of quasars, each at its redshift `Z`, with no workspace.

    Args:
        things: `Spectra`, a specutils object or a list of them, or a SPARCL result.
        model: A file from `train`; by default the bundled one.
    """
    network = load_model(model) if model else _bundled()
    with one_thread():
        return decode(network, inference.reconstruct(network, as_spectra(things)))


def absorption(
    workspace: PathLike | Workspace, row: Mapping[str, Any], wave: np.ndarray
) -> Absorption:
    """The model of what absorbs one stored quasar, at observed `wave`; `row` needs the `KEY`."""
    workspace, keys = Workspace(workspace), pd.DataFrame([{name: row[name] for name in KEY}])
    found = workspace.lookup(keys, ["MODEL", "QSO_Z", "BAL_STATE", "DLAS"]).dropna(subset="MODEL")
    if found.empty:
        return Absorption(np.ones(len(wave)), np.ones(len(wave)))
    [stored] = found.to_dict("records")
    return absorption_of(_model(workspace.path, stored["MODEL"]), stored, wave)


class Refit(NamedTuple):
    """One spectrum fitted anew. `row` has the columns that a scan would have stored."""

    continua: Continua
    absorption: Absorption
    row: dict[str, Any]


def refit(workspace: PathLike | Workspace, spectrum: Spectra, z: float) -> Refit:
    """Fit one loaded spectrum as a quasar at a trial redshift, with the model that it was scanned
    with, or else the bundled one. Nothing is stored."""
    workspace = Workspace(workspace)
    names = workspace.lookup(spectrum.targets, ["MODEL"])["MODEL"].dropna()
    model = _model(workspace.path, names.iloc[0]) if len(names) else _bundled()
    with one_thread():
        rows = measure(model, Spectra(spectrum.arms, pd.DataFrame({"Z": [z]})))
    [row] = rows.to_dict("records")
    return Refit(decode(model, rows), absorption_of(model, row, spectrum.merged().wave), row)


def regrid(curves: np.ndarray, wave: np.ndarray, new_wave: np.ndarray) -> np.ndarray:
    """(N, M) curves on another rest grid, for a workspace scanned with several models."""
    if np.array_equal(wave, new_wave):
        return curves
    return np.array([np.interp(new_wave, wave, curve, np.nan, np.nan) for curve in curves], "f4")
