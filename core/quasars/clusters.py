"""What the members of each cluster of quasars have in common."""

import numpy as np
import pandas as pd

COLUMNS = [
    *("BAL_PROBABILITY", "BAL_TYPE", "BAL_SPEED", "BAL_WIDTH"),
    *("CIV_EW", "CIV_BLUESHIFT", "CIV_FWHM", "MGII_EW", "SLOPE", "QSO_Z", "LATENT_OUTLIER"),
]
_TYPES = "HiBAL", "LoBAL", "FeLoBAL"
# What to call a cluster whose median lies far below, or far above, that of all quasars.
_TRAITS = {
    "CIV_EW": ("weak C IV", "strong C IV"),
    "CIV_BLUESHIFT": ("C IV at rest", "blueshifted C IV"),
    "CIV_FWHM": ("narrow C IV", "broad C IV"),
    "MGII_EW": ("weak Mg II", "strong Mg II"),
    "SLOPE": ("blue", "red"),
    "QSO_Z": ("low redshift", "high redshift"),
    "LATENT_OUTLIER": ("", "unusual"),
}
_FAR = 0.27  # from the middle rank


def summarise_clusters(quasars: pd.DataFrame) -> pd.DataFrame:
    """A row for each CLUSTER among quasars with the `COLUMNS`: see `describe_clusters`."""
    cluster = quasars["CLUSTER"]
    numbers = quasars[[name for name in COLUMNS if name != "BAL_TYPE"]].astype("f8")
    is_bal = numbers.pop("BAL_PROBABILITY") > 0.5
    table = is_bal.groupby(cluster).agg(SIZE="size", BAL_SHARE="mean")
    for kind in _TYPES:
        table[kind.upper()] = quasars["BAL_TYPE"].isin([kind]).groupby(cluster).sum()
    table = table.join(numbers.groupby(cluster).median())
    ranks = numbers[list(_TRAITS)].rank(pct=True).groupby(cluster)
    # A trait that most of the members were not measured for says little of them.
    ranks = (ranks.median() - 0.5).where(ranks.count().gt(table["SIZE"] / 2, axis=0), 0)
    words = [_words(table.loc[name], ranks.loc[name]) for name in table.index]
    return table.assign(DESCRIPTION=words).reset_index()


def _words(cluster: pd.Series, ranks: pd.Series) -> str:
    if cluster["BAL_SHARE"] > 0.5:
        kinds = [kind for kind in _TYPES if cluster[kind.upper()] >= cluster["SIZE"] / 4]
        name, (speed, width) = (
            " and ".join(kinds) or "BAL",
            cluster[["BAL_SPEED", "BAL_WIDTH"]].round(-2),
        )
        return name if np.isnan(speed) else f"{name} at {speed:,.0f} km/s, {width:,.0f} wide"
    far = ranks[ranks.abs() > _FAR].abs().nlargest(3).index
    return (
        ", ".join(filter(None, (_TRAITS[name][int(ranks[name] > 0)] for name in far))) or "typical"
    )
