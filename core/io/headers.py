"""What any FITS header, or a table's metadata, may say of a spectrum."""

import re
from collections.abc import Mapping
from typing import Any

_FACTS = {
    "Z": ("Z", "REDSHIFT"),
    "RA": ("PLUG_RA", "RAOBJ", "RA"),
    "DEC": ("PLUG_DEC", "DECOBJ", "DEC"),
}
_AIR = r"(?<![a-z])air(?![a-z]|[ _-]?(mass|temp|press|glow))"
_MEDIUM = re.compile(
    rf"(?P<before>\b(not|from)( in)? )?((?P<air>{_AIR})|(?<![a-z])vac(uum)?(?![a-z]))"
    r"(?P<after> *[=:] *(f|false|no|0)\b)?",
    re.IGNORECASE,
)


def facts_of(header: Mapping[str, Any]) -> dict[str, Any]:
    """Those of Z, RA and DEC that it has as numbers."""
    numbers = {str(key).upper(): value for key, value in header.items() if type(value) is float}
    if "PLATEID" in header:  # SDSS's RA and DEC are the plate's
        numbers = {key: value for key, value in numbers.items() if key not in ("RA", "DEC")}
    found = {
        name: [numbers[key] for key in keys if key in numbers] for name, keys in _FACTS.items()
    }
    return {name: values[0] for name, values in found.items() if values}


def in_air(header: Mapping[str, Any]) -> bool:
    """Whether it states that the wavelengths are in air."""
    return (
        str(header.get("VACUUM")).lower() in ("false", "f", "no")
        or str(header.get("AIRORVAC")).lower().startswith("air")
        or str(header.get("CTYPE1")).startswith("AWAV")
    )


def says_air(text: str) -> bool:
    """Whether free text has the wavelengths in air. Its last word on that counts."""
    said = [
        bool(found["air"]) != any(found.group("before", "after"))
        for found in _MEDIUM.finditer(text)
    ]
    return said[-1:] == [True]
