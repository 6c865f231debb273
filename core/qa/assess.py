"""The quality assessment of one batch: its map, and its faults."""

from typing import Any

import pandas as pd

from fiberscope.io.conversion import as_spectra
from fiberscope.qa.embedding.recipes import Recipe
from fiberscope.qa.embedding.selection import embed_flux
from fiberscope.qa.faults.detector import Assessment, detect
from fiberscope.threads import one_thread


def assess(
    spectra: Any,
    *,
    recipe: str = "default",
    seed: int = 42,
    neighbours: int = Recipe.neighbours,
    min_dist: float = Recipe.min_dist,
    metric: str = Recipe.metric,
    linking_length: float | None = None,
) -> Assessment:
    """Embed and score one batch.

    Args:
        spectra: Observed together, after the cuts: any number, with any arms. `Spectra`, or
            whatever else `as_spectra` takes.
        recipe: "default", or "paper" for the DR2 paper's Table 1 on umap-learn's own layout.
        seed: Of the map. The scores depend neither on it nor on what follows.
        neighbours, min_dist, metric: UMAP's. The metric is "cosine", "euclidean" or "braycurtis".
        linking_length: Of friends-of-friends, in place of the recipe's.

    Returns:
        The table has UMAP_X, UMAP_Y, FOF_GROUP, FOF_SIZE and FOF_CANDIDATE (null in a batch too
        small to embed); SIMILAR (positions of up to 10 nearest neighbours); SCORE and CANDIDATE;
        KIND, WAVE_MIN, WAVE_MAX and REASON (null unless CANDIDATE); NOVELTY; SNR.
    """
    spectra = as_spectra(spectra)
    settings = Recipe(recipe, neighbours, min_dist, metric, linking_length)
    # BLAS rounds differently on several threads, and a layout magnifies any difference.
    with one_thread():
        layout = embed_flux([arm.flux for arm in spectra.arms.values()], settings, seed=seed)
        found = detect(spectra)
    return found._replace(table=pd.concat([layout, found.table], axis=1))
