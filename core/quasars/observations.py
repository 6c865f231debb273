"""Every observation of a quasar in a workspace, and which of them are the same quasar."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fiberscope.columns import QUASAR_COLUMNS
from fiberscope.instruments import instruments_of
from fiberscope.workspace import Workspace

_SAME_PLACE = np.radians(1 / 3600)
_HELPERS = ["INSTRUMENT", "CANDIDATE"]


def quasar_observations(
    workspace: Workspace,
    batches: pd.DataFrame,
    columns: Sequence[str] = QUASAR_COLUMNS,
    model: str | None = None,
) -> pd.DataFrame:
    """The reconstructed spectra of `batches`, with QUASAR (a number for each object) and BEST.

    BEST marks the one observation that stands for its quasar: fitted, free of faults, and of the
    highest S/N.
    """
    needed = ["BATCH", "TARGETID", "RA", "DEC", "FIT_OK", "QSO_SNR", "MODEL", *_HELPERS]
    rows = workspace.table(
        batches[batches["QUASARS"] > 0],
        columns=list(dict.fromkeys([*columns, *needed])),
        where="MODEL = coalesce(?, MODEL)",
        params=[model],
        uncut=True,
    )
    rows["QUASAR"] = _identities(rows)
    ranked = rows.assign(SOUND=~rows["CANDIDATE"].fillna(False))
    ranked = ranked.sort_values(["FIT_OK", "SOUND", "QSO_SNR"], ascending=False, kind="stable")
    return rows.assign(BEST=~ranked["QUASAR"].duplicated()).drop(columns=_HELPERS)


def _identities(rows: pd.DataFrame) -> np.ndarray:
    """The TARGETID; but where each observation has its own, as in SDSS, the position decides."""
    ids = rows["TARGETID"].to_numpy().copy()
    named = np.array([each.ids_name_objects for each in instruments_of(rows)], bool)
    if len(unnamed := np.flatnonzero(~named & rows["RA"].notna())):
        from scipy.spatial import KDTree

        ra, dec = np.radians(rows[["RA", "DEC"]].to_numpy()[unnamed].T)
        places = np.c_[np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)]
        near = KDTree(places).query_ball_point(places, _SAME_PLACE)
        ids[unnamed] = [ids[unnamed[group]].min() for group in near]
    return ids
