"""Tables of wavelength, flux and error, in text, FITS, ECSV or Parquet."""

import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fiberscope import units
from fiberscope.arrays import MIN_PIXELS, Pixels, clean
from fiberscope.errors import InputError
from fiberscope.io import tables
from fiberscope.io.headers import facts_of, in_air, says_air

# Each role's names, the best first. A name may go on with its unit, or with "air" or "vac".
_ROLES = {
    "wave": r"wave(length|len)?s?|lambda|lam|wl|a?wav|spectral axis|log ?(lam|wave)",
    "ivar": r"(flux )?(ivar|inv(erse)? ?var(iance)?)",
    "variance": r"(flux )?var(iance)?|var flux",
    "error": r"(flux ?)?(err(or)?s?|sig(ma)?|unc(ertainty)?|noise|std)|(e|err|error|sigma) ?flux",
    "flux": r"flux( density)?|f ?lam(bda)?|f ?nu",
    "mask": r"mask",
    "Z": r"z|redshift",
    "TARGETID": r"target ?id",
    "SPECTYPE": r"spectype",
    "RA": r"(target )?ra",
    "DEC": r"(target )?dec",
}
_WORDS = r"(?: (?:air|vac|vacuum|obs|observed))*"
_UNIT = r"(?: (?P<bare>nm|um|microns?|aa?|å|ang|angstroms?|cgs|[mun]?jy)| ?[(\[](?P<unit>.*)[)\]])?"
_BARE = {"cgs": "erg/s/cm2/A"} | {f"{p}jy": f"{p}Jy" for p in ("", "m", "u", "n")}
_POWERS = {"ivar": -2, "error": 1, "variance": 2}  # of the flux's unit
_START = 1 << 16  # bytes in which a text table's header must lie

Spectrum = tuple[Pixels, dict[str, Any]]


class Column(NamedTuple):
    name: str
    unit: str


def roles(names: Iterable[str]) -> dict[str, Column]:
    """The columns of a spectrum among `names`; empty unless there are wavelength and flux."""
    found: dict[str, Column] = {}
    for name in names:
        for role, pattern in _ROLES.items():
            words = name.strip("# ").replace("_", " ")
            if match := re.fullmatch(f"(?:{pattern}){_WORDS}{_UNIT}{_WORDS}", words, re.IGNORECASE):
                bare = (match["bare"] or "").lower()
                unit = re.sub(r"(?i)\b(air|vac(uum)?)\b", "", match["unit"] or "").strip(", ")
                found.setdefault(role, Column(name, _BARE.get(bare, bare) or unit))
                break
    return found if {"wave", "flux"} <= found.keys() else {}


def text_roles(path: Path) -> dict[str, Column] | None:
    """From a text file's first lines. With no header, columns 0, 1 and 2; None if no spectrum."""
    with path.open("rb") as file:
        text = file.read(_START).decode("utf-8-sig", "ignore")
    if named := max(map(roles, tables.possible_headers(text)), key=len, default={}):
        return named
    with suppress(ValueError):
        rows = _bare_numbers(text.splitlines()[:-1])
        steps = np.sign(np.diff(rows[:, 0]))
        if len(rows) > MIN_PIXELS and rows.shape[1] in (2, 3) and abs(steps.mean()) > 0.9:
            return {} if 950 < np.median(rows[:, 0]) < 1e6 else None  # else no Å
    return None


def _bare_numbers(lines: list[str]) -> np.ndarray:
    def spaced(line: str) -> str:
        """A comma separates, unless something else does: then it is a decimal comma."""
        cells = re.split(r",?[;\s]+", re.sub(r"\s+,", ",", line.partition("#")[0].strip()))
        return cells[0].replace(",", " ") if len(cells) == 1 else " ".join(cells).replace(",", ".")

    with warnings.catch_warnings(action="ignore"):  # of a file with no rows
        return np.loadtxt(list(map(spaced, lines)), ndmin=2)


def read_text(path: Path) -> list[Spectrum]:
    found, text = text_roles(path), path.read_text("utf-8-sig", "replace")
    air = says_air(" ".join(re.findall(r"(?m)^#.*", text[:_START])))
    if found is None:
        raise InputError(f"{path}: not a FITS file, nor a table with wavelength and flux")
    if not found:
        order = "wave", "flux", "error"
        columns = dict(zip(order, _bare_numbers(text.splitlines()).T, strict=False))
        return _spectra(columns, dict.fromkeys(columns, Column("", "")), air, {}, path)
    if "TARGETID" not in found and (plain := _plain_columns(text, found)):
        return _spectra(plain, found, air, {}, path)
    names = {role: tables.column_name(column.name) for role, column in found.items()}
    table = tables.read_table(path, [names["wave"], names["flux"]])
    columns = {role: _parse(role, table[name]) for role, name in names.items() if name in table}
    below = table.attrs["units"]
    found = {
        role: Column(c.name, c.unit or below.get(names[role], "")) for role, c in found.items()
    }
    return _spectra(columns, found, air, {}, path)


def _plain_columns(text: str, found: dict[str, Column]) -> dict[str, np.ndarray] | None:
    """By role, if a program wrote the text: names, then nothing but numbers. Ten times as quick."""
    above, *body = re.split(r"(?m)^(?= *[-+.\d])", text, maxsplit=1)
    header = above.rstrip().rpartition("\n")[2].lstrip("# ")
    separator = "," if "," in header else None
    names = [name.strip() for name in header.split(separator)]
    with suppress(ValueError), warnings.catch_warnings(action="ignore"):  # of a file with no rows
        rows = np.loadtxt("".join(body).splitlines(), delimiter=separator, comments=None, ndmin=2)
        if rows.shape[1] == len(names) == len(set(names)) and np.isfinite(rows).all():
            return {
                role: rows[:, names.index(column.name.strip("# "))]
                for role, column in found.items()
            }
    return None


def _parse(role: str, column: pd.Series) -> np.ndarray:
    if role == "TARGETID":
        return tables.parse_ids(column).ffill().to_numpy("int64", na_value=0)
    if role == "SPECTYPE":
        return column.to_numpy(str)
    plain = column.str.replace(r"(?i)^([-+]?inf(inity)?|false)$", "", regex=True)
    plain = plain.str.replace(r"(?i)^true$", "1", regex=True)
    counts = role == "flux" and plain.str.fullmatch(r"\d{3}").any()  # 987 beside 1,012
    return tables.parse_numbers(plain, large=counts).to_numpy()


def read_astropy(table: Any, header: dict[str, Any], path: Path) -> list[Spectrum]:
    """From an astropy table: a row for each pixel, or a row of arrays for each spectrum."""
    found = {
        role: Column(column.name, str(table[column.name].unit or "") or column.unit)
        for role, column in roles(table.colnames).items()
    }
    header = header | dict(table.meta)
    number = table.colnames.index(found["wave"].name) + 1
    air = in_air(header) or "obs.atmos" in str(header.get(f"TUCD{number}"))
    columns = {role: _filled(table[column.name]) for role, column in found.items()}
    if not np.ndim(columns["wave"][0]):
        return _spectra(columns, found, air, facts_of(header), path)
    rows = [{role: values[row] for role, values in columns.items()} for row in range(len(table))]
    return [one for row in rows for one in _spectra(row, found, air, facts_of(header), path)]


def _filled(column: Any) -> np.ndarray:
    values = np.asarray(column)
    if values.dtype.kind == "S":
        return values.astype(str)
    is_float = values.dtype.kind == "f" and hasattr(column, "mask")
    return np.where(column.mask, np.nan, values) if is_float else values


def _spectra(
    columns: dict[str, Any], found: dict[str, Column], air: bool, facts: dict[str, Any], path: Path
) -> list[Spectrum]:
    """One spectrum; or several, one below the other, if a TARGETID column tells them apart."""
    ids = np.atleast_1d(columns.get("TARGETID", 0))
    if len(several := pd.unique(ids.astype(ids.dtype.newbyteorder("=")))) > 1:
        parts = ({role: values[ids == one] for role, values in columns.items()} for one in several)
        return [one for part in parts for one in _spectra(part, found, air, facts, path)]
    wave, flux = (np.asarray(columns[role], "f8") for role in ("wave", "flux"))
    wave_unit, flux_unit = found["wave"].unit, found["flux"].unit
    if found["wave"].name.strip("# ").lower().startswith("log"):
        wave, wave_unit = 10**wave, ""
    if len(np.unique(wave[np.isfinite(wave)])) < 0.6 * np.isfinite(wave).sum():
        raise InputError(f"{path}: most wavelengths come twice; give each spectrum a TARGETID")
    # Some files mark the good pixels instead, and a mask of most pixels would leave nothing.
    if "mask" in columns and (masked := np.nan_to_num(columns["mask"]) != 0).mean() < 0.5:
        flux = np.where(masked, np.nan, flux)
    air = air or says_air(found["wave"].name) or found["wave"].name.upper() == "AWAV"
    ivar = None
    if kind := next((role for role in _POWERS if role in columns), None):
        scale = units.noise_scale(found[kind].unit, flux_unit, _POWERS[kind])
        ivar = as_ivar(scale * np.asarray(columns[kind], "f8"), kind)
    if re.match(r"(?i)[# ]*f[ _]?nu", found["flux"].name):
        flux_unit = _per_frequency(flux_unit, flux, path)
    pixels = clean(wave, flux, ivar, wave_unit=wave_unit, flux_unit=flux_unit, air=air, source=path)
    own = {role: np.ravel(values)[0] for role, values in columns.items() if role.isupper()}
    return [(pixels, facts | own)]


def _per_frequency(unit: str, flux: np.ndarray, path: Path) -> str:
    """The unit of a column named f_ν. With none, only cgs can be told by the numbers' size."""
    if unit not in ("", _BARE["cgs"]):
        return unit
    if not unit and np.nanmedian(np.abs(flux)) > 1e-15:
        raise InputError(f"{path}: state the unit of its f_ν, as in a column named fnu_mJy")
    return "erg/s/cm2/Hz"


def as_ivar(values: Any, kind: str) -> np.ndarray:
    """From an array of the role `kind`: ivar, error or variance."""
    values = np.asarray(values, "f8")
    return np.power(values, -2 / _POWERS[kind], out=np.zeros(values.shape), where=values > 0)


def noise_role(name: str) -> str | None:
    """Whether `name` is that of an ivar, an error or a variance."""
    found = roles(["wave", "flux", name])
    return next((role for role in _POWERS if role in found), None)
