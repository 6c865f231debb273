"""Which batches count. Survey, reports, exports and samples all ask here, and so they agree.

The same photons can be in several batches: a tile's cumulative coadds of successive nights, its
coadds of single nights and exposures, and the `spectra` file beside a coadd. Only one may count.
Two productions are two reductions, each with faults of its own, so a tile counts once in each.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import pandas as pd

from fiberscope.io.nights import describe_names, latest_complete

_REASONS = {
    "earlier": "of an earlier night",
    "incomplete": "of a night that lacks petals",
    "within": "of single nights or exposures, where the field has a coadd",
    "plate": "of a plate that is there both as spec files and as an spPlate file",
    "again": "of arrays or a dropped file, from a tile that was scanned",
    "listed": "of which only a list's spectra were read",
    "quasars": "of which only the quasars were read",
    "preview": "not scored yet",
}
_WHOLE_PLATE = "spPlate-"
_KEPT = "arrays-", "dropped-"


class Counted(NamedTuple):
    """Rows of `Workspace.batches`: those that count, and the rest with their REASON."""

    batches: pd.DataFrame
    left_out: pd.DataFrame

    def among(self, rows: pd.DataFrame) -> "Counted":
        """Only the batches that `rows` name by PRODUCTION and BATCH."""
        names = rows[["PRODUCTION", "BATCH"]].drop_duplicates()
        return Counted(self.batches.merge(names), self.left_out.merge(names))

    @property
    def note(self) -> str:
        """A sentence on what was left out; empty if nothing was."""
        parts = []
        for reason, names in self.left_out.groupby("REASON", sort=False)["BATCH"]:
            named = f" ({names.iloc[0]})" * (reason == "incomplete" and len(names) == 1)
            parts += [
                f"{len(names):,} batch{'es' * (len(names) > 1)} {_REASONS[str(reason)]}{named}"
            ]
        partial = self.left_out["REASON"].isin(["listed", "quasars", "preview"]).any()
        why = "of the counts" if partial else "so that no spectrum counts twice"
        return f"Left out{' ' if partial else ', '}{why}: {'; '.join(parts)}." * bool(parts)


def count_once(batches: pd.DataFrame, *, each_night: bool = False, parts: bool = False) -> Counted:
    """Split rows of `Workspace.batches` so that no exposure counts twice.

    A tile counts at its latest complete cumulative night. Without one, each of its nights counts,
    as that night's coadd or else as its exposures. A list's spectra, or a batch's quasars, are no
    fair sample of it: such a PART counts only if none of the batches is whole.

    Args:
        batches: To choose among.
        each_night: Choose within each night, as if no other had been scanned.
        parts: For what is no rate: a part counts unless its own field has a whole batch.
    """
    described = _described(tuple(batches["BATCH"].tolist())).set_axis(batches.index)
    about = batches[["PRODUCTION", "PETALS"]].join(described)
    about["NIGHT"] = about["NIGHT"].fillna(batches["NIGHT"]).fillna(0)
    field = ["PRODUCTION", "FIELD", *["NIGHT"] * each_night]
    whole = batches["PART"].isna()
    among = [about[name] for name in (field if parts else ["NIGHT"] * each_night)]
    rivalled = whole.groupby(among).transform("any") if among else whole.any()
    unfair = batches["PART"][(batches["PART"] == "preview") | (~whole & rivalled)]
    about = about.drop(unfair.index)
    rivals = defaultdict(list)
    for batch in about[about.duplicated(field, keep=False)].itertuples():
        rivals[tuple(getattr(batch, name) for name in field)].append(batch)
    reasons = {at: why for group in rivals.values() for at, why in _left_out(group)}
    reasons |= dict.fromkeys(_plates_twice(batches.drop(unfair.index), parts), "plate")
    reasons |= dict.fromkeys(_tiles_again(batches.drop(unfair.index)), "again")
    reasons |= unfair.to_dict()
    left_out = batches.loc[sorted(reasons)]
    return Counted(
        batches.drop(left_out.index), left_out.assign(REASON=left_out.index.map(reasons))
    )


@lru_cache(maxsize=2)
def _described(names: tuple[str, ...]) -> pd.DataFrame:
    """Remembered, as one page asks several times about the same 14,000."""
    return describe_names(pd.Series(names, dtype="str"))


def _left_out(rivals: list[Any]) -> Iterator[tuple[int, str]]:
    """Of one field's batches, the index of each that does not count, and why."""
    if nights := _coadds_first([batch for batch in rivals if batch.CUMULATIVE]):
        night = latest_complete({batch.NIGHT: set(batch.PETALS) for batch in nights.values()})
        for batch in rivals:
            if batch.Index not in nights:
                yield batch.Index, "within"
            elif night != batch.NIGHT:
                yield batch.Index, "earlier" if night > batch.NIGHT else "incomplete"
        return
    # A subset of the exposures can span nights, and so can a healpix file.
    groups = defaultdict(list)
    for batch in rivals:
        groups[batch.NIGHT if batch.NIGHTLY or batch.EXPOSURE else None].append(batch)
    for own_night, group in groups.items():
        kept = _coadds_first([batch for batch in group if batch.NIGHTLY] or group)
        covered = own_night is None and len(groups) > 1
        yield from (
            (batch.Index, "within") for batch in group if covered or batch.Index not in kept
        )


def _plates_twice(batches: pd.DataFrame, parts: bool) -> Iterator[Any]:
    """Of an SDSS plate's spec files and its spPlate, the index of the one with fewer spectra.

    Only the spec files have redshifts: they win a tie, and with `parts` they always stay.
    """
    names = batches["BATCH"]
    if not (is_whole := names.str.startswith(_WHOLE_PLATE)).any():
        return
    wholes = names[is_whole].str.removeprefix(_WHOLE_PLATE)
    own = {name: at for at, name in names[names.isin(wholes)].items()}
    for whole, name in wholes[wholes.isin(own)].items():
        if batches.at[own[name], "SPECTRA"] >= batches.at[whole, "SPECTRA"]:
            yield whole
        elif not parts:
            yield own[name]


def _tiles_again(batches: pd.DataFrame) -> list[Any]:
    """The index of each batch that the workspace keeps itself, of a tile that it has from files."""
    if not (kept := batches["BATCH"].str.startswith(_KEPT)).any():
        return []
    tiles = pd.MultiIndex.from_frame(batches[["PRODUCTION", "TILEID"]])
    return batches.index[kept & batches["TILEID"].notna() & tiles.isin(tiles[~kept])].tolist()


def _coadds_first(batches: list[Any]) -> dict[int, Any]:
    """By index, the coadds; or the `spectra` files, if there are none."""
    return {each.Index: each for each in [b for b in batches if not b.UNCOADDED] or batches}
