"""The catalogue of a workspace's quasars."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from fiberscope.errors import InputError
from fiberscope.files import PathLike
from fiberscope.quasars.clusters import summarise_clusters
from fiberscope.quasars.latent_map import update_latent_map
from fiberscope.quasars.observations import quasar_observations
from fiberscope.selecting.where import Where
from fiberscope.spectra import KEY
from fiberscope.workspace import Workspace
from fiberscope.workspace.counting import Counted

_MAP = {"UMAP_X": "LATENT_X", "UMAP_Y": "LATENT_Y", "CLUSTER": "CLUSTER"}


class Selection(NamedTuple):
    """Rows of the catalogue, and the batches that they were chosen from."""

    rows: pd.DataFrame
    counted: Counted


def quasar_catalogue(workspace: PathLike | Workspace, **which: Any) -> pd.DataFrame:
    """A row for each quasar, with its place (LATENT_X, LATENT_Y) and CLUSTER in the latent map.

    Args:
        workspace: What was scanned.
        **which: Any of
            repeats: A row for every observation that counts, not only each quasar's best.
            cluster: Only this cluster.
            without_cluster: Leave these clusters out.
            only_bals, without_bals: Only, or none of, those with a BAL_PROBABILITY above one half.
            where: Only those that pass this filter, such as "z > 2.5 and civ_ew < 20".
            scheme: The label scheme that `where` speaks of.
            model: Only those scanned with this MODEL.
            tile, night, production: As for `Workspace.counted`.
            everything: Every observation in every batch, whether it counts or not.
            only: Just these observations (the `KEY` columns), whether they count or not.
    """
    return select_quasars(Workspace(workspace), **which).rows


def select_quasars(
    workspace: Workspace,
    *,
    repeats: bool = False,
    cluster: int | None = None,
    without_cluster: Sequence[int] = (),
    only_bals: bool = False,
    without_bals: bool = False,
    where: str | None = None,
    scheme: str | None = None,
    model: str | None = None,
    everything: bool = False,
    only: pd.DataFrame | None = None,
    **batches: Any,
) -> Selection:
    """See `quasar_catalogue`."""
    everything = everything or only is not None
    counted = workspace.counted(everything=everything, parts=True, **batches)
    rows = quasar_observations(workspace, counted.batches, model=model)
    if rows.empty:
        raise InputError(
            f"No quasar with a continuum was scanned into {workspace.path}"
            + (f" with the model {model}" if model else "")
            + "; if the files have no redshifts, scan them with --redshifts"
        )
    rows = _with_places(workspace, rows)
    known = sorted(set(rows["CLUSTER"]))
    if unknown := {cluster, *without_cluster} - {None, *known}:
        raise InputError(f"No cluster {unknown.pop()}; there are: {', '.join(map(str, known))}")
    keep = (rows["BEST"] | repeats | everything) & ~rows["CLUSTER"].isin(without_cluster)
    if cluster is not None:
        keep &= rows["CLUSTER"] == cluster
    is_bal = rows["BAL_PROBABILITY"] > 0.5
    keep &= (is_bal | (not only_bals)) & ~(is_bal & without_bals)
    rows = Where(workspace, where, scheme=scheme).keep(rows[keep].drop(columns=["QUASAR", "BEST"]))
    if only is not None:
        rows = only[KEY].merge(rows, on=KEY)
        counted = counted.among(rows)
    return Selection(rows.reset_index(drop=True), counted)


def _with_places(workspace: Workspace, rows: pd.DataFrame) -> pd.DataFrame:
    """All observations of a quasar get the place of the one that is in the map."""
    update_latent_map(workspace)  # a scan that was cut short has not placed its quasars
    mapped = workspace.map("quasars")[["TARGETID", *_MAP]].rename(columns=_MAP)
    places = rows[["TARGETID", "QUASAR"]].merge(mapped).drop_duplicates("QUASAR")
    rows = rows.join(places.set_index("QUASAR").drop(columns="TARGETID"), on="QUASAR")
    return rows.assign(CLUSTER=rows["CLUSTER"].fillna(-1).astype("int64"))


def describe_clusters(workspace: PathLike | Workspace) -> pd.DataFrame:
    """A row for each CLUSTER of the latent map, -1 being the quasars in none.

    It has SIZE; BAL_SHARE; the counts HIBAL, LOBAL and FELOBAL; the medians of the members'
    troughs, lines, slope and redshift; and a DESCRIPTION of a few words.
    """
    return summarise_clusters(quasar_catalogue(workspace))


def require_one_model(rows: pd.DataFrame, what: str) -> None:
    """Refuse to mix two models' `what`, which differ systematically."""
    if len(models := rows["MODEL"].value_counts()) > 1:
        listed = ", ".join(f"{name} ({count:,} spectra)" for name, count in models.items())
        raise InputError(
            f"The {what} of different models do not mix, and these come from {listed}: "
            "choose one with --model NAME, or scan them all with one model"
        )
