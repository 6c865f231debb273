"""Re-ranking spectra by the labels given so far.

A Gaussian process corrects the scan's own ranking. It needs no training run, works from the first
label, and leaves the order alone for spectra that resemble nothing labelled.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from fiberscope.labels.label import ANOMALY, AVERAGE, Label, key_frame, observations_of
from fiberscope.spectra import Observation
from fiberscope.viewing.points import Points
from fiberscope.workspace import Workspace

RANKING_COLUMNS = [
    *("PRODUCTION", "BATCH", "SCORE", "KIND", "WAVE_MIN", "NOVELTY", "SNR", "ZWARN", "SPECTYPE"),
    *("UMAP_X", "UMAP_Y", "LATENT"),
]
_LABEL_NOISE = 0.3  # variance, against a kernel whose terms each peak at 1
_NEIGHBOURHOOD = 1.5  # in a batch's UMAP units
_CHUNK = 2_000
HEAD = 20_000  # of a queue; nobody labels further in one sitting
_LATEST = 2_000  # labels


def rerank(
    workspace: Workspace, points: Points, rows: np.ndarray, labels: Mapping[Observation, Label]
) -> np.ndarray:
    """Reorder a queue: those with a verdict first, then the most like the Anomaly labels.

    Args:
        workspace: Where the labelled spectra are, which need not be in the queue.
        points: What `rows` are positions in.
        rows: The queue.
        labels: One inspector's, oldest first.
    """
    decided = [each for each, label in labels.items() if label.verdict in (ANOMALY, AVERAGE)]
    labelled = workspace.lookup(key_frame(decided[-_LATEST:]), RANKING_COLUMNS)
    is_anomaly = [labels[each].verdict == ANOMALY for each in observations_of(labelled)]
    head = workspace.lookup(points.keys(rows[:HEAD]), RANKING_COLUMNS)
    likeness = anomaly_likeness(head, labelled, np.array(is_anomaly, bool))
    priority = {
        each: np.inf if each in labels and labels[each].verdict else value
        for each, value in zip(observations_of(head), likeness, strict=True)
    }
    ranks = [-priority.get(each, -np.inf) for each in points.observations(rows[:HEAD])]
    return np.concatenate([rows[np.argsort(ranks, kind="stable")], rows[HEAD:]])


def anomaly_likeness(
    spectra: pd.DataFrame, labelled: pd.DataFrame, is_anomaly: np.ndarray
) -> np.ndarray:
    """(N,) a number for each spectrum: near 1 if it is like the Anomaly labels, 0 if like Average.

    Args:
        spectra: N rows to rank, with `RANKING_COLUMNS`.
        labelled: L rows that have a verdict, with the same columns.
        is_anomaly: (L,) True for Anomaly, False for Average.
    """
    both = pd.concat([labelled, spectra], ignore_index=True)
    prior = 0.25 + 0.5 * both["SCORE"].rank(pct=True).fillna(0.5).to_numpy(float)
    known = len(labelled)
    if not known:
        return prior
    spaces = [_properties(both), _map_places(both), _latents(both)]

    def kernel(rows: slice) -> np.ndarray:
        squares = (cdist(space[rows], space[:known], "sqeuclidean") for space in spaces)
        return np.sum([np.nan_to_num(np.exp(-square / 2)) for square in squares], axis=0)

    covariance = kernel(slice(known)) + _LABEL_NOISE * np.eye(known)
    weights = np.linalg.solve(covariance, is_anomaly - prior[:known])
    for start in range(known, len(both), _CHUNK):
        prior[start : start + _CHUNK] += kernel(slice(start, start + _CHUNK)) @ weights
    return prior[known:]


def _properties(table: pd.DataFrame) -> np.ndarray:
    """What can be compared between batches, scaled so that 1 is a clear difference."""
    ranks = 2 * table[["SCORE", "NOVELTY", "SNR"]].rank(pct=True).fillna(0.5)
    kinds = 1.5 * pd.get_dummies(table["KIND"].fillna(""), dtype=float)
    classes = 0.5 * pd.get_dummies(table["SPECTYPE"].fillna(""), dtype=float)
    flagged = 0.7 * (table["ZWARN"].fillna(0) != 0).astype(float)
    place = table["WAVE_MIN"].fillna(0) / 1500
    return np.column_stack([ranks, kinds, classes, flagged, place]).astype(float)


def _map_places(table: pd.DataFrame) -> np.ndarray:
    """Each batch has a map of its own, so batches are set far apart along a third axis."""
    batch = table.groupby(["PRODUCTION", "BATCH"]).ngroup()
    return np.column_stack([table[["UMAP_X", "UMAP_Y"]] / _NEIGHBOURHOOD, 100.0 * batch])


def _latents(table: pd.DataFrame) -> np.ndarray:
    """Quasars' latent vectors, standardised; NaN for other spectra."""
    present = table["LATENT"].notna().to_numpy()
    if not present.any():
        return np.full((len(table), 1), np.nan)
    found = np.stack(table["LATENT"][present].tolist())
    latents = np.full((len(table), found.shape[1]), np.nan)
    latents[present] = found / (2 * found.std(axis=0) + 1e-9)
    return latents
