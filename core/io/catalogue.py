"""Redshift catalogues (`--redshifts`): DESI's quasar and redshift catalogues, DRQ, typed lists."""

from pathlib import Path

import numpy as np
import pandas as pd

from fiberscope.errors import InputError
from fiberscope.files import PathLike
from fiberscope.io import sdss
from fiberscope.io.tables import describe, parse_ids, parse_numbers, read_table

_Z = ("Z", "Z_BEST", "REDSHIFT", "Z_VI")
_FIBER = ("FIBERID", "FIBER")
_CLASS = ("SPECTYPE", "CLASS")
_CLASSES = {"": "QSO", "QUASAR": "QSO"} | {name: name for name in ("QSO", "GALAXY", "STAR")}
_OBSERVATION = ["TILEID", "SURVEY", "PROGRAM"]  # these tell a target's rows apart
_OPTIONAL = ["MJD", *_FIBER, *_CLASS, *_OBSERVATION, "Z_QN", "ZCAT_PRIMARY"]
_AGREEMENT = 0.01  # of 1 + z: repeated rows closer than this are one measurement


def read_catalogue(path: PathLike) -> pd.DataFrame:
    """TARGETID (sorted), Z and SPECTYPE, and what else tells a target's rows apart.

    Rows are named by TARGETID, or by SDSS's PLATE, MJD and FIBERID. A catalogue with no classes
    lists quasars. Rows with no redshift are left out.
    """
    table = read_table(path, [("TARGETID", "PLATE"), _Z], optional=_OPTIONAL)

    def first(names: tuple[str, ...]) -> pd.Series | None:
        return next((table[name] for name in names if name in table), None)

    if "TARGETID" in table:
        ids = parse_ids(table["TARGETID"])
    elif "MJD" in table and (fiber := first(_FIBER)) is not None:
        days = parse_ids(table["MJD"])
        if (no_date := (days >= 10**5).fillna(False)).any():
            raise InputError(f"{describe(table['MJD'], no_date)} is not a date")
        ids = sdss.targetid(parse_ids(table["PLATE"]), days, parse_ids(fiber))
    else:
        raise InputError(f"{Path(path)}: needs TARGETID, or all of PLATE, MJD and FIBERID")
    z = parse_numbers(first(_Z))
    if (nameless := ids.isna() & z.notna()).any():
        raise InputError(
            f"{describe(first(_Z), nameless)} has no TARGETID, or PLATE, MJD and FIBER"
        )
    if (absurd := z > 20).any():
        raise InputError(f"{describe(first(_Z), absurd)} is too large for a redshift")
    catalogue = pd.DataFrame({"TARGETID": ids, "Z": z, "SPECTYPE": "QSO"})
    classes = first(_CLASS)
    # DESI's quasar catalogue (it has Z_QN) keeps redrock's class for quasars that redrock missed.
    if classes is not None and "Z_QN" not in table:
        words = classes.astype(str).str.normalize("NFKC").str.upper().str.strip(". ")
        catalogue["SPECTYPE"] = words.map(_CLASSES)
        if (unknown := catalogue["SPECTYPE"].isna() & (z > -0.1)).any():
            raise InputError(f"{describe(classes, unknown)} is not QSO, GALAXY or STAR")
    if "TILEID" in table:
        catalogue["TILEID"] = parse_ids(table["TILEID"])
    for name in table.columns.intersection(["SURVEY", "PROGRAM"]):
        catalogue[name] = table[name].astype(str).str.lower()
    if "ZCAT_PRIMARY" in table:
        catalogue["PRIMARY"] = (
            table["ZCAT_PRIMARY"].astype(str).str.lower().str[:1].isin(["t", "1"])
        )
    catalogue = catalogue[z > -0.1].astype({"TARGETID": "int64"})  # -1 and -999 mean "none"
    if catalogue.empty:
        raise InputError(f"{Path(path)}: lists no redshift")
    return catalogue.sort_values(["TARGETID", "Z"], ignore_index=True)


def apply_catalogue(targets: pd.DataFrame, catalogue: pd.DataFrame) -> list[int]:
    """Give `targets` the catalogue's Z and SPECTYPE, in place.

    Returns:
        The TARGETIDs left as they were because the catalogue gives each several redshifts.
    """
    listed, ids = catalogue["TARGETID"].to_numpy(), targets["TARGETID"].to_numpy()
    start, stop = np.searchsorted(listed, ids), np.searchsorted(listed, ids, "right")
    chosen = np.where(stop > start, start, -1)
    for row in np.flatnonzero(stop - start > 1):
        chosen[row] = _choose(catalogue.iloc[start[row] : stop[row]], targets.iloc[row])
    for name in ("Z", "SPECTYPE"):
        targets.loc[chosen >= 0, name] = catalogue[name].iloc[chosen[chosen >= 0]].to_numpy()
    return ids[(stop > start) & (chosen < 0)].tolist()


def _choose(rows: pd.DataFrame, target: pd.Series) -> int:
    """The catalogue's row for this very observation, or -1 if the rows that could be disagree."""
    for name, value in [*target[_OBSERVATION].dropna().items(), ("PRIMARY", True)]:
        if name in rows and (same := rows[name].eq(value).fillna(False)).any():
            rows = rows[same]
    low, high = rows["Z"].min(), rows["Z"].max()
    return int(rows.index[len(rows) // 2]) if high - low < _AGREEMENT * (1 + low) else -1
