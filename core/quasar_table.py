"""The catalogue of a workspace's quasars, and which of its rows are the same quasar."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fiberscope.errors import InputError
from fiberscope.files import PathLike
from fiberscope.spectra import KEY
from fiberscope.workspace import Workspace

QUASAR_COLUMNS = [
    *KEY,
    *("TILEID", "NIGHT", "FIBER", "RA", "DEC", "Z", "QSO_Z", "QSO_SNR", "FIT_OK", "FIT_CHI2"),
    *("BAL_PROBABILITY", "BI", "AI", "LATENT_OUTLIER", "TRANSMISSION"),
]
_SAME_PLACE = np.radians(1 / 3600)
_SDSS_IDS = 10**11, 10**14


def quasar_observations(workspace: Workspace, columns: Sequence[str] = ()) -> pd.DataFrame:
    """Every reconstructed spectrum, with QUASAR (a number for each object) and BEST.

    BEST marks the one observation that stands for its quasar: fitted, and of the highest S/N.
    """
    batches = workspace.batches()
    rows = workspace.table(
        batches[batches["QUASARS"] > 0],
        columns=list(dict.fromkeys([*QUASAR_COLUMNS, *columns])),
        where="MODEL IS NOT NULL",
    )
    rows["QUASAR"] = _identities(rows)
    ranked = rows.sort_values(["FIT_OK", "QSO_SNR"], ascending=False, kind="stable")
    return rows.assign(BEST=~ranked["QUASAR"].duplicated())


def _identities(rows: pd.DataFrame) -> np.ndarray:
    """The TARGETID; but SDSS gives each observation its own, so there the position decides."""
    ids = rows["TARGETID"].to_numpy().copy()
    sdss = np.flatnonzero(rows["TARGETID"].between(*_SDSS_IDS) & rows["RA"].notna())
    if len(sdss):
        from scipy.spatial import KDTree

        ra, dec = np.radians(rows[["RA", "DEC"]].to_numpy()[sdss].T)
        places = np.c_[np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)]
        near = KDTree(places).query_ball_point(places, _SAME_PLACE)
        ids[sdss] = [ids[sdss[group]].min() for group in near]
    return ids


def quasar_catalogue(
    workspace: PathLike | Workspace,
    *,
    repeats: bool = False,
    cluster: int | None = None,
    without_cluster: Sequence[int] = (),
    without_bals: bool = False,
) -> pd.DataFrame:
    """A row for each quasar, with its place (LATENT_X, LATENT_Y) and CLUSTER in the latent map.

    Args:
        workspace: What was scanned.
        repeats: A row for every observation, not only each quasar's best.
        cluster: Only this cluster.
        without_cluster: Leave these clusters out.
        without_bals: Leave out quasars whose BAL_PROBABILITY is above one half.
    """
    from fiberscope.latent_map import update_latent_map

    workspace = Workspace(workspace)
    rows = quasar_observations(workspace)
    if rows.empty:
        raise InputError(
            f"{workspace.path} has no quasar with 2.1 < z < 3.5; if the files have no redshifts, "
            "scan them with --redshifts"
        )
    update_latent_map(workspace)  # a scan that was cut short has not placed its quasars
    places = rows[[*KEY, "QUASAR"]].merge(workspace.map("quasars")[[*KEY, *_MAP]], on=KEY)
    places = places.drop_duplicates("QUASAR").set_index("QUASAR")[list(_MAP)].rename(columns=_MAP)
    rows = rows.join(places, on="QUASAR")
    rows["CLUSTER"] = rows["CLUSTER"].fillna(-1).astype("int64")
    known = sorted(set(rows["CLUSTER"]))
    if unknown := {cluster, *without_cluster} - {None, *known}:
        raise InputError(f"No cluster {unknown.pop()}; there are: {', '.join(map(str, known))}")
    keep = (rows["BEST"] | repeats) & ~rows["CLUSTER"].isin(without_cluster)
    if cluster is not None:
        keep &= rows["CLUSTER"] == cluster
    if without_bals:
        keep &= ~(rows["BAL_PROBABILITY"] > 0.5)
    return rows[keep].drop(columns=["QUASAR", "BEST"]).reset_index(drop=True)


_MAP = {"UMAP_X": "LATENT_X", "UMAP_Y": "LATENT_Y", "CLUSTER": "CLUSTER"}
