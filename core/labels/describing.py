"""What a tally's fraction speaks for, in a sentence or two."""

import numpy as np
import pandas as pd

from fiberscope.labels.campaign import POPULATIONS, Campaign
from fiberscope.labels.frames import first_rows, numbered
from fiberscope.labels.store import LabelStore
from fiberscope.spectra import KEY


def describe_selection(store: LabelStore, spectra: pd.DataFrame, seen_by: str | None) -> str:
    """Labels outside a campaign speak for more than themselves only if they are a full census."""
    count = len(spectra)
    these = "this one labelled spectrum" if count == 1 else f"these {count:,} spectra"
    alone = f"Describes {these} only: not one random draw, so not the tile or the survey."
    if (blinding := store.blinding(seen_by)) and blinding.hidden(spectra["TARGETID"]).any():
        return alone  # to call them all the candidates would tell their scores
    batches, keys = store.workspace.batches(), [spectra[name].array for name in KEY[:2]]
    firsts = first_rows(numbered(*keys))
    names = set(zip(*(column.take(firsts).tolist() for column in keys), strict=True))
    listed = zip(*(batches[name].tolist() for name in KEY[:2]), strict=True)
    is_touched = np.array([name in names for name in listed], bool)
    for population, column, belongs in (
        ("candidates", "CANDIDATES", spectra["CANDIDATE"]),
        ("fof", "FOF_CANDIDATES", spectra["FOF_CANDIDATE"]),
        ("all", "SPECTRA", spectra["CANDIDATE"].notna()),
    ):
        if batches[column].array[is_touched].sum() == count and belongs.sum() == count:
            touched = batches[is_touched]
            where = "one batch" if len(touched) == 1 else f"{len(touched):,} batches"
            if stale := len(store.workspace.counted().among(touched).left_out):
                which = "which" if stale == len(touched) else f"{stale:,} of which"
                where += f", {which} Survey leaves out for another of the same tile"
            return (
                f"All {count:,} {POPULATIONS[population]} of {where}. The interval treats "
                "them as independent; other tiles may differ by more."
            )
    return alone


def describe_sample(campaign: Campaign, count: int, tied: int, *, weighted: bool) -> str:
    """Of a campaign in which `count` spectra have a verdict, `tied` of them with no majority."""
    design = campaign.design
    text = f"The sample is {design.description}."
    if count < campaign.size:
        text += f" So far {count:,} of its {campaign.size:,} spectra have a verdict."
    if tied:
        text += f" Ties ({tied:,}) are left out until the lead settles them."
    if design.method == "list":
        return f"{text} It is not a random draw, so the fraction describes these spectra only."
    if design.whole_tiles:
        return f"{text} The interval treats spectra as independent; tiles may differ by more."
    if design.method == "random":
        return f"{text} The fraction estimates that of all {sum(design.sizes.values()):,}."
    if weighted:
        return f"{text} Fractions are weighted by stratum, to estimate those of the whole."
    return f"{text} Until each stratum has a verdict, the fraction describes these spectra only."


def describe_repeats(spectra: pd.DataFrame) -> str:
    """A warning to follow the others, or nothing."""
    if spectra["TARGETID"].is_unique or not (
        count := spectra.duplicated(["TARGETID", "TILE"]).sum()
    ):
        return ""
    return (
        f" {count:,} of them repeat{'s' if count == 1 else ''} a target of the same tile, "
        "so the interval is too narrow."
    )
