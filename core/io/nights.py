"""What a batch's name says of the exposures in it, and which night of a tile is complete."""

import re
from collections.abc import Iterable, Mapping, Set
from itertools import pairwise
from pathlib import PurePath
from typing import Any

import pandas as pd

from fiberscope.errors import InputError

_BATCH = (
    r"^(?P<UNCOADDED>spectra-)?(?:(?P<TILE>\d+)-"
    r"(?:(?P<CUMULATIVE>thru)?(?P<NIGHT>\d{8})|(?P<EXPOSURE>exp\d+)|.*subset.*)|(?P<OTHER>.*))$"
)
_PETAL_FILE = re.compile(r"(?:coadd|spectra)-(\d)-\d+-", re.IGNORECASE)


def describe_names(names: pd.Series) -> pd.DataFrame:
    """What each batch's name says.

    Returns:
        FIELD, its tile or else the name of its coadd; NIGHT, if named; whether it is a tile's
        CUMULATIVE, NIGHTLY or single EXPOSURE; and whether it is UNCOADDED, a `spectra` file.
    """
    parts = names.astype("str").str.extract(_BATCH).replace("", None)
    flags = parts[["CUMULATIVE", "EXPOSURE", "UNCOADDED"]].notna()
    return flags.assign(
        FIELD=parts["TILE"].fillna(parts["OTHER"]),
        NIGHT=parts["NIGHT"].astype("Int64"),
        NIGHTLY=parts["NIGHT"].notna() & ~flags["CUMULATIVE"],
    )


def without_last_night(names: pd.Series) -> pd.Series:
    """Batch names under which a cumulative tile is the same at every night."""
    return names.str.replace(r"-thru\d{8}$", "-thru", regex=True)


def petals_of(files: Iterable[PurePath]) -> set[int]:
    """The petals that a tile's files are named for."""
    return {int(name[1]) for file in files if (name := _PETAL_FILE.match(file.name))}


def latest_complete(petals: Mapping[int, Set[int]]) -> int:
    """The latest of a tile's cumulative nights that has every petal of the night before.

    A night that is still arriving does not. A petal that is lost for good holds back only the
    first night without it.

    Args:
        petals: By night, the petals at hand. The earliest night is complete.
    """
    nights = sorted(petals)
    complete = (night for before, night in pairwise(nights) if petals[night] >= petals[before])
    return max(complete, default=nights[0])


def parse_night(night: Any) -> int:
    """YYYYMMDD, from that number, a date, or text with the year first."""
    found = re.fullmatch(r"(\d{4})(?:(\d\d)(\d\d)|[-/.](\d\d?)[-/.](\d\d?))", str(night).strip())
    if not found:
        raise InputError(f"Write the night year first, as in 20220131, not {str(night)[:40]!r}")
    return int("".join(part.zfill(2) for part in found.groups() if part))
