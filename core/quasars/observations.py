"""Every observation of a quasar in a workspace, and which of them are the same quasar."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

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
