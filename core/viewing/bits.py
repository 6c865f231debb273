"""DESI's bit masks and fluxes, in words."""

import math

ZWARN = {
    0: "sky fiber",
    1: "little wavelength coverage",
    2: "another redshift fits as well",
    3: "negative model",
    4: "many outlying pixels",
    5: "redshift at the fit's limit",
    6: "negative emission line",
    7: "unplugged fiber",
    8: "bad target",
    9: "no data",
    10: "bad fit to the χ² minimum",
    11: "poor data",
    16: "low Δχ²",
    17: "low Δχ² for BGS",
    18: "failed spectrum QA",
    19: "failed petal QA",
}

FIBERSTATUS = {
    0: "unassigned",
    1: "stuck positioner",
    2: "broken fiber",
    3: "restricted positioner",
    8: "position unknown",
    9: "over 100 µm off target",
    10: "30–100 µm off target",
    11: "bright neighbour",
    12: "low transmission",
    13: "near a charge trap",
    14: "variable throughput",
    15: "low effective time",
    16: "bad fiber",
    17: "bad trace",
    18: "bad flat",
    19: "bad arc",
    20: "many bad columns, or variable",
    21: "many rejected pixels",
    22: "bad B amplifier",
    23: "bad R amplifier",
    24: "bad Z amplifier",
    25: "bad petal positioning",
    26: "bad petal sky",
    27: "bad petal standard stars",
    28: "bad petal flux calibration",
    29: "low petal S/N",
    30: "bad read noise",
}

PIXEL_MASK = {
    0: "some bad CCD pixels",
    1: "all CCD pixels bad",
    2: "cosmic ray",
    3: "low flat",
    4: "bad fiber flat",
    5: "bright sky",
    6: "bad sky",
    7: "bad extraction",
    8: "no data",
    9: "bad fiber",
    10: "bad column",
    11: "saturated",
    12: "contaminated",
}

# The other bits of DESI_TARGET are sub-classes whose meaning differs between surveys.
TARGET_CLASSES = {
    0: "LRG",
    1: "ELG",
    2: "QSO",
    32: "sky",
    33: "faint standard",
    34: "white dwarf standard",
    35: "bright standard",
    36: "bad sky",
    37: "extra sky",
    60: "BGS",
    61: "MWS",
    62: "secondary",
}


def bit_names(value: int, meanings: dict[int, str]) -> list[str]:
    """What each set bit of `value` means. An unknown bit is given by its number."""
    return [meanings.get(bit, f"bit {bit}") for bit in range(64) if int(value) >> bit & 1]


def target_classes(bits: int) -> list[str]:
    """The classes for which an object was targeted, from a mask in DESI_TARGET's layout."""
    return [name for bit, name in TARGET_CLASSES.items() if int(bits) >> bit & 1]


def magnitude(nanomaggies: float) -> float:
    """The AB magnitude of a flux; NaN unless the flux is positive."""
    return 22.5 - 2.5 * math.log10(nanomaggies) if nanomaggies > 0 else math.nan
