"""One UMAP of the quasars' latents across a workspace, with its clusters."""

import hashlib
from typing import Any

import numpy as np
import pandas as pd

from fiberscope.files import PathLike
from fiberscope.quasars.observations import quasar_observations
from fiberscope.spectra import KEY
from fiberscope.workspace import Workspace

NAME = "quasars"
MAX_FITTED = 10_000  # quasars that shape the map; the rest are placed among them
_PLACE = ["UMAP_X", "UMAP_Y", "CLUSTER"]
_FEWEST = 6  # quasars, to lay out
_NEIGHBOURS = 15
_VOTERS = 5  # on the cluster of a quasar that is placed
_LINK = 1.0  # map units, at 10,000 quasars


def embed_latents(latent: np.ndarray, seed: int = 42) -> tuple[np.ndarray, np.ndarray]:
    """Lay out latents (N, k) with UMAP, and find the clusters within the map's islands.

    A cluster is a community of the links between neighbours in latent space that also lie close on
    the map.

    Returns:
        Positions (N, 2), and clusters (N,) numbered from 0 by falling size; -1 for none.
    """
    # An export of a map that is up to date should not wait for numba and scipy to be imported.
    from fiberscope.qa.embedding.layout import umap_layout
    from fiberscope.qa.embedding.neighbours import nearest_neighbours
    from fiberscope.quasars.communities import find_clusters

    count = len(latent)
    if count < _FEWEST:
        return latent[:, :2].astype("f4"), np.full(count, -1)
    centred = (latent - latent.mean(axis=0)).astype("f4")
    indices, distances = nearest_neighbours(
        [centred], min(_NEIGHBOURS, count), metric="euclidean", exact=True
    )
    xy = umap_layout(indices, distances, min_dist=0.3, seed=seed)

    close = np.linalg.norm(xy[indices] - xy[:, None], axis=2) < _LINK * (10_000 / count) ** 0.25
    return xy, find_clusters(indices, distances, close)


def _nearest(latent: np.ndarray, fitted: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """(N, count) the rows of `fitted` that are nearest to each latent, and their distances."""
    indices, distances = np.empty((len(latent), count), int), np.empty((len(latent), count))
    table = np.vstack([-2 * fitted.T, np.vecdot(fitted, fitted)])
    for start in range(0, len(latent), 128):
        some, rows = latent[start : start + 128], slice(start, start + 128)
        ranks = np.pad(some, [(0, 0), (0, 1)], constant_values=1) @ table
        for turn in range(count):  # for so few, quicker than a partition
            indices[rows, turn] = found = ranks.argmin(axis=1)
            ranks[np.arange(len(some)), found] = np.inf
        distances[rows] = np.linalg.norm(some[:, None] - fitted[indices[rows]], axis=2)
    return indices, distances


def place_latents(
    latent: np.ndarray, fitted: np.ndarray, xy: np.ndarray, cluster: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Positions and clusters for more latents, from those of the nearest `fitted` ones."""
    indices, distances = _nearest(latent, fitted, min(_VOTERS, len(fitted)))
    near = cluster[indices]
    votes = (near[:, :, None] == near[:, None]).sum(axis=2) * (near >= 0)
    chosen = np.take_along_axis(near, votes.argmax(axis=1)[:, None], 1)
    weight = (near == chosen) / (distances + 1e-6) ** 4  # never midway between two islands
    return (weight[..., None] * xy[indices]).sum(axis=1) / weight.sum(axis=1)[:, None], chosen[:, 0]


def update_latent_map(workspace: PathLike | Workspace, refit: bool = False) -> str:
    """Bring the workspace's map "quasars" up to date. Each quasar that counts is in it once.

    New quasars are placed in the existing map, where nothing else moves. The map is fitted anew,
    which also renumbers its clusters, when asked, when the model has changed, or when twice as
    many quasars could shape it as do.

    Returns:
        A sentence on what was done, or "" if there was nothing to do.
    """
    workspace = Workspace(workspace)
    batches = workspace.counted(parts=True).batches
    stamps = sorted(map(str, batches.loc[batches["QUASARS"] > 0, "STAMP"]))
    state = hashlib.sha256(" ".join(stamps).encode()).hexdigest()
    info: dict[str, Any] = workspace.map_info(NAME) if NAME in workspace.maps() else {}
    if not (stamps or info) or (info.get("state") == state and not refit):
        return ""

    rows = quasar_observations(workspace, batches, [*KEY, "LATENT"])
    rows = rows[rows["BEST"]].sort_values(KEY)
    # Two models' latents have nothing in common.
    model = rows["MODEL"].mode()[0] if len(rows) else None
    others = int((rows["MODEL"] != model).sum())
    rows = rows[rows["MODEL"] == model]
    latent = np.array(rows["LATENT"].tolist(), "f4").reshape(len(rows), -1 if len(rows) else 2)
    rows = rows[KEY].assign(DIGEST=latent.view("u4").sum(axis=1, dtype="i8"))

    place, fitted = np.full((len(rows), 3), np.nan), np.zeros(len(rows), bool)
    if info.get("model", "") == model and not refit:
        known = rows.merge(workspace.map(NAME), how="left", on=[*KEY, "DIGEST"])
        place = known[_PLACE].to_numpy("f8", na_value=np.nan, copy=True)
        fitted = known["FITTED"].fillna(False).to_numpy(bool, copy=True)
    wanted = min(len(rows), MAX_FITTED)
    fresh = 2 * fitted.sum() <= wanted
    if fresh:
        fitted[:], place[:] = False, np.nan
        fitted[np.random.default_rng(0).choice(len(rows), wanted, replace=False)] = True
        place[fitted] = np.column_stack(embed_latents(latent[fitted]))
    if (new := np.isnan(place[:, 0])).any():
        anchors = latent[fitted], place[fitted, :2], place[fitted, 2]
        place[new] = np.column_stack(place_latents(latent[new], *anchors))

    frame = rows.assign(**dict(zip(_PLACE, place.T, strict=True)), FITTED=fitted)
    frame = frame.astype({"UMAP_X": "f4", "UMAP_Y": "f4", "CLUSTER": "i4"})
    workspace.save_map(NAME, frame, {"state": state, "model": model, "fitted": int(fitted.sum())})
    return _sentence(frame, fresh, bool(info), int(new.sum()), others)


def _sentence(frame: pd.DataFrame, fresh: bool, existed: bool, placed: int, others: int) -> str:
    def quasars(count: int) -> str:
        return f"{count:,} quasar{'s' * (count != 1)}"

    if fresh:
        verb = "Refitted" if existed else "Fitted"
        text = f"{verb} the latent map on {quasars(int(frame['FITTED'].sum()))}"
        text += f" and placed {placed:,} more" * (placed > 0)
        text += "; positions and cluster numbers have changed." if existed else "."
    else:
        text = f"Placed {quasars(placed)} in the latent map." * (placed > 0)
    if others:
        text += f" The map leaves out {quasars(others)} scanned with another model."
    return text.strip()
