"""Redshift catalogues (`--redshifts`): DESI's quasar and redshift catalogues, DRQ, typed lists."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from fiberscope.errors import InputError
from fiberscope.files import PathLike
from fiberscope.io import sdss
from fiberscope.io.account import Account
from fiberscope.io.tables import as_text, describe, parse_ids, parse_numbers, read_table

_Z = ("Z_BEST", "Z", "REDSHIFT", "Z_VI")
_FIBER = ("FIBERID", "FIBER")
_CLASS = ("SPECTYPE_BEST", "SPECTYPE", "CLASS")
_CLASSES = {"": "", "QUASAR": "QSO"} | {name: name for name in ("QSO", "GALAXY", "STAR")}
_CLASS_PERSON = {1: "STAR", 3: "QSO", 30: "QSO", 4: "GALAXY"}  # the rest: not looked at, or blazar
_OBSERVATION = ["TILEID", "SURVEY", "PROGRAM"]  # these tell a target's rows apart
_OF_QUASARS = ["Z_QN", "BAL", "BAL_FLAG_VI", "BAL_PROB", "BAL_PROBABILITY", "BI_CIV"]
_QUASAR_FILE = re.compile(r"QSO_cat|DR\d+Q(?!.*superset)", re.IGNORECASE)
_OPTIONAL = [
    *("MJD", *_FIBER, *_CLASS, "CLASS_PERSON", "IS_QSO_FINAL"),
    *(*_OBSERVATION, *_OF_QUASARS, "THING_ID", "ZCAT_PRIMARY"),
]
_BEYOND_GALAXIES = 1.7  # the highest redshift at which DESI's pipeline fits a galaxy
_AGREEMENT = 0.01  # of 1 + z: repeated rows closer than this are one measurement


def read_catalogue(path: PathLike) -> pd.DataFrame:
    """TARGETID (sorted), Z and SPECTYPE, and what else tells a target's rows apart.

    Rows are named by TARGETID, or by SDSS's PLATE, MJD and FIBERID. SPECTYPE is null where the
    catalogue gives no class. Rows with no redshift are left out, and counted in `attrs`.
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
    catalogue = pd.DataFrame({"TARGETID": ids, "Z": z, "SPECTYPE": _classes(table[z > -0.1], path)})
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
    catalogue.attrs = {"no_redshift": len(table) - len(catalogue)}
    return catalogue.sort_values(["TARGETID", "Z"], ignore_index=True)


def _classes(table: pd.DataFrame, path: PathLike) -> pd.Series:
    """QSO, GALAXY, STAR or null for each row."""
    name = next((name for name in (*_CLASS, "CLASS_PERSON") if name in table), None)
    extension = table.attrs.get("name")
    # DESI's quasar catalogue keeps redrock's class for the quasars that redrock missed.
    of_desi = name in (None, "SPECTYPE") and ("Z_QN" in table or extension == "QSO_CAT")
    recognised = (
        not table.columns.intersection(_OF_QUASARS).empty
        or (extension == "CATALOG" and "THING_ID" in table)
        or _QUASAR_FILE.match(Path(path).name)
    )
    if "IS_QSO_FINAL" not in table and (of_desi or (name is None and recognised)):
        return pd.Series("QSO", table.index)
    if name is None:
        classes = pd.Series("", table.index)
    elif name == "CLASS_PERSON":
        classes = parse_ids(table[name]).map(_CLASS_PERSON)
    else:
        classes = as_text(table[name]).fillna("").str.upper().str.strip(". ").map(_CLASSES)
        if (unknown := classes.isna()).any():
            raise InputError(f"{describe(table[name], unknown)} is not QSO, GALAXY or STAR")
    classes = classes.astype("str").mask(classes == "")
    if "IS_QSO_FINAL" in table:
        classes = classes.mask(parse_ids(table["IS_QSO_FINAL"]).eq(1).fillna(False), "QSO")
    return classes


def load_catalogue(path: Path) -> pd.DataFrame:
    """The copy of a catalogue that a workspace keeps."""
    catalogue = pd.read_parquet(path)
    if "no_redshift" not in catalogue.attrs and (catalogue["SPECTYPE"] == "QSO").all():
        # Format 1 wrote QSO wherever no class was given, so only the redshift can vouch for it.
        catalogue["SPECTYPE"] = catalogue["SPECTYPE"].where(catalogue["Z"] > _BEYOND_GALAXIES)
    return catalogue


def apply_catalogue(targets: pd.DataFrame, catalogue: pd.DataFrame, account: Account) -> list[int]:
    """Give `targets` the catalogue's Z and SPECTYPE, in place, and count what that changed.

    Where it gives no class, a target keeps its own. With neither, a high redshift means a quasar.

    Returns:
        The TARGETIDs left as they were because the catalogue gives each several redshifts.
    """
    listed, ids = catalogue["TARGETID"].to_numpy(), targets["TARGETID"].to_numpy()
    start, stop = np.searchsorted(listed, ids), np.searchsorted(listed, ids, "right")
    chosen = np.where(stop > start, start, -1)
    for row in np.flatnonzero(stop - start > 1):
        chosen[row] = _choose(catalogue.iloc[start[row] : stop[row]], targets.iloc[row])
    found = chosen >= 0
    given = catalogue.iloc[chosen[found]].set_axis(targets.index[found])
    own, distant = targets["SPECTYPE"][found], given["Z"] > _BEYOND_GALAXIES
    classes = given["SPECTYPE"].fillna(own)
    marks = {
        "listed": found,
        "unlisted": stop == start,
        "reclassed": own.notna() & (classes != own),
        "presumed_quasar": classes.isna() & distant,
        "class_kept": given["SPECTYPE"].isna() & own.notna() & (own != "QSO") & distant,
    }
    account.update({key: int(marked.sum()) for key, marked in marks.items()})
    targets.loc[found, "Z"] = given["Z"]
    targets.loc[found, "SPECTYPE"] = classes.mask(marks["presumed_quasar"], "QSO")
    targets.loc[given.index[marks["reclassed"]], "SUBTYPE"] = None
    return ids[(stop > start) & (chosen < 0)].tolist()


def _choose(rows: pd.DataFrame, target: pd.Series) -> int:
    """The catalogue's row for this very observation, or -1 if the rows that could be disagree."""
    for name, value in [*target[_OBSERVATION].dropna().items(), ("PRIMARY", True)]:
        if name in rows and (same := rows[name].eq(value).fillna(False)).any():
            rows = rows[same]
    low, high = rows["Z"].min(), rows["Z"].max()
    return int(rows.index[len(rows) // 2]) if high - low < _AGREEMENT * (1 + low) else -1
