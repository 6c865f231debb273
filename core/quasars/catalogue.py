"""The catalogue of a workspace's quasars."""

from collections.abc import Sequence

import pandas as pd

from fiberscope.errors import InputError
from fiberscope.files import PathLike
from fiberscope.quasars.latent_map import update_latent_map
from fiberscope.quasars.observations import quasar_observations
from fiberscope.spectra import KEY
from fiberscope.workspace import Workspace

_MAP = {"UMAP_X": "LATENT_X", "UMAP_Y": "LATENT_Y", "CLUSTER": "CLUSTER"}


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
