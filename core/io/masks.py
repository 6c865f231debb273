"""Catalogues of what to mask in deltas: damped systems, BAL troughs and wavelengths."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from fiberscope.errors import InputError
from fiberscope.files import PathLike
from fiberscope.io import fits
from fiberscope.io.tables import as_text, describe, parse_ids, parse_numbers, read_table, read_text

_LIMITS = [(f"VMIN_CIV_{width}", f"VMAX_CIV_{width}") for width in (450, 2000)]
_PICCA_LINE = re.compile(r"\S+\s+([\d.]+(?:e\+?\d)?)\s+([\d.]+(?:e\+?\d)?)\s+(OBS|RF)\b.*", re.I)


@dataclass
class Masks:
    """What catalogues list.

    Attributes:
        damped: By TARGETID, each system's `z` and `nhi`.
        troughs: By TARGETID, each C IV trough's `v_min` and `v_max` (km/s).
        ranges: Pairs of Å, by their frame: OBS or RF (rest).
    """

    damped: dict[int, list[dict]] = field(default_factory=lambda: defaultdict(list))
    troughs: dict[int, list[dict]] = field(default_factory=lambda: defaultdict(list))
    ranges: dict[str, list] = field(default_factory=lambda: {"OBS": [], "RF": []})

    def read(self, path: PathLike) -> set[int] | None:
        """Add one catalogue, and return its TARGETIDs; None if it is of wavelengths."""
        path = Path(path)
        if path.suffix == ".txt" and path.is_file():
            lines = [line.partition("#")[0].strip() for line in read_text(path).splitlines()]
            found = {n: _PICCA_LINE.fullmatch(line) for n, line in enumerate(lines, 1) if line}
            if any(found.values()):
                for number, line in found.items():
                    if not line:
                        raise InputError(f"{path}, line {number}: expected NAME LOW HIGH OBS or RF")
                    self.ranges[line[3].upper()].append((float(line[1]), float(line[2])))
                return None
        table = read_table(path, [("TARGETID", "WAVE_MIN")])
        if "TARGETID" not in table:
            self._read_ranges(path, table)
            return None
        ids = _filled(parse_ids, table["TARGETID"]).tolist()
        if "NHI" in table:
            self._read_damped(path, table, ids)
        else:
            self._read_troughs(path, table, ids)
        return set(ids)

    def _read_ranges(self, path: Path, table: pd.DataFrame) -> None:
        if "WAVE_MAX" not in table:
            raise InputError(f"{path}: it has WAVE_MIN, but no column WAVE_MAX")
        low, high = (_filled(parse_numbers, table[name]) for name in ("WAVE_MIN", "WAVE_MAX"))
        if (wrong := ~((low > 500) & (high > low))).any():
            raise InputError(f"{describe(table['WAVE_MIN'], wrong)} must be in Å, below WAVE_MAX")
        frames = as_text(table.get("FRAME", pd.Series("OBS", table.index))).str.upper()
        if (wrong := ~frames.isin(self.ranges)).any():
            raise InputError(f"{describe(table['FRAME'], wrong)} must be OBS or RF")
        for frame, *ends in zip(frames, low, high, strict=True):
            self.ranges[frame].append(ends)

    def _read_damped(self, path: Path, table: pd.DataFrame, ids: list[int]) -> None:
        if (redshift := next((name for name in ("Z_DLA", "Z") if name in table), None)) is None:
            raise InputError(f"{path}: it has NHI, but no column Z_DLA")
        z, nhi = (_filled(parse_numbers, table[name]) for name in (redshift, "NHI"))
        if (wrong := ~nhi.between(12, 24)).any():
            raise InputError(f"{describe(table['NHI'], wrong)} is no log₁₀ of a column in cm⁻²")
        if (wrong := ~z.between(0, 8)).any():
            raise InputError(f"{describe(table[redshift], wrong)} is no redshift")
        for targetid, at, column in zip(ids, z, nhi, strict=True):
            self.damped[targetid].append({"z": at, "nhi": column})

    def _read_troughs(self, path: Path, table: pd.DataFrame, ids: list[int]) -> None:
        for names in _LIMITS:
            slow, fast = (_vectors(path, table, name) for name in names)
            if slow is not None and fast is not None:
                break
        else:
            raise InputError(
                f"{path} is no mask: it needs Z_DLA and NHI, or VMIN_CIV_450 and VMAX_CIV_450, or "
                "WAVE_MIN and WAVE_MAX"
            )
        for row in np.flatnonzero((fast > 0).any(axis=1)):  # an unused place holds -1
            pairs = zip(slow[row], fast[row], strict=True)
            self.troughs[ids[row]] += [{"v_min": a, "v_max": b} for a, b in pairs if b > max(a, 0)]


def _filled(parse: Callable[[pd.Series], pd.Series], column: pd.Series) -> pd.Series:
    values = parse(column)
    if values.isna().any():
        raise InputError(f"{describe(column, values.isna())} is empty")
    return values


def _vectors(path: Path, table: pd.DataFrame, name: str) -> np.ndarray | None:
    """(rows, k) a column of one number a row, or of several: a vector, or words apart."""
    if name in table:
        cells = table[name]
        if cells.dtype == "str":
            cells = cells.str.split()
        parts = pd.DataFrame(cells.tolist(), table.index)
        parts.attrs = table.attrs
        return np.column_stack([parse_numbers(parts[k].rename(name)) for k in parts] or [[]])
    if fits.SUFFIX.search(path.name):
        with fits.opened(path) as hdus:
            for hdu in hdus:
                if hdu.get_exttype() != "IMAGE_HDU" and (found := fits.read_columns(hdu, [name])):
                    return found[name]
    return None
