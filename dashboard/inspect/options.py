"""The options in a screen's URL. They are its whole state, so a URL restores the view."""

import math
import re
from collections.abc import Mapping
from urllib.parse import urlencode

import numpy as np

from fiberscope.errors import InputError
from fiberscope.viewing.geometry import simplify
from fiberscope.viewing.points import Filter

Options = Mapping[str, str]

LISTED = ("list", "search", "like")
PLACES = ("campaign", "map", *LISTED, "tile", "batch")  # any one names the spectra
SOURCE = (*PLACES, "conflicts", "production", "everything")
FILTERS = ("survey", "program", "night", "petal", "fiber", "kind", "spectype", "zwarn")
SELECTION = ("lasso", "cluster", "path", "where", "nearest")
QUEUE = (*FILTERS, *SELECTION, "drawn_on", "show", "order", "class", "ranking", "sort")
SPECTRUM = ("targetid", "slot", "in_batch", "in_production")
PER_SPECTRUM = ("z", "overlay")
DISPLAY = (
    *("colour", "tool", "beside", "enlarge", "group", "smooth", "layers", "plot", "theme"),
    *("scheme", "columns", "gallery", "gallery_frame"),
)
KNOWN = (*SOURCE, *QUEUE, "axes", *SPECTRUM, *PER_SPECTRUM, *DISPLAY)

SHOW = {"candidates": "Candidates", "fof": "FoF candidates", "all": "All spectra"}
MAX_CORNERS = 60  # of a lasso or a path: smooth enough for a hand, short enough for a URL

_LARGEST = 2**63 - 1


def tidy(options: Options) -> dict[str, str]:
    """The known options that have a value, in a fixed order; InputError if one is malformed."""
    kept = {name: text for name in KNOWN if (text := str(options.get(name) or "").strip())}
    filters(kept)
    for name in ("tile", "targetid", "slot", "cluster"):
        if name in kept:
            whole_number(kept[name], name)
    number(kept, "smooth", 0, 100)
    number(kept, "z", -0.1, 20)
    for name in ("lasso", "path"):
        shape(kept, name)
    if not kept.keys() & {"lasso", "path"}:
        kept.pop("drawn_on", None)
    return kept


def query(options: Options) -> str:
    return urlencode({name: options[name] for name in KNOWN if name in options}, safe=",")


def whole_number(text: str, name: str) -> int:
    if not re.fullmatch(r"[-+]?[0-9]{1,19}", text) or abs(int(text)) > _LARGEST:
        raise InputError(
            f"The {name} must be a whole number with all its digits, not {text[:40]!r}"
        )
    return int(text)


def number(options: Options, name: str, low: float, high: float) -> float | None:
    """An option's value, or None if it is not set. A decimal comma reads as a point."""
    if not (text := options.get(name, "").strip()):
        return None
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        value = math.nan
    if not low <= value <= high:
        raise InputError(f"{name} must be a number from {low:g} to {high:g}, not {text[:40]!r}")
    return value


def filters(options: Options) -> list[Filter]:
    """What the filter options, and `show`, ask of a spectrum."""
    found = [_filter(name, options[name]) for name in FILTERS if name in options]
    show = options.get("show", "all")
    if show not in SHOW:
        raise InputError(f"show must be one of {', '.join(SHOW)}, not {show[:40]!r}")
    if show != "all":
        found.append(Filter("CANDIDATE" if show == "candidates" else "FOF_CANDIDATE", True, True))
    return found


def _filter(name: str, text: str) -> Filter:
    if name in ("survey", "program", "kind", "spectype"):
        value = text.upper() if name == "spectype" else text.lower().replace(" ", "_")
        return Filter(name.upper(), value, value)
    if name == "zwarn" and text.lower() == "flagged":
        return Filter("ZWARN", 1, _LARGEST)
    if name == "night":
        text = re.sub(r"(\d{4})[-/.](\d\d)[-/.](\d\d)", r"\1\2\3", text)
    if not (span := re.fullmatch(r"([0-9]{1,18})(?:\s*[-–:]\s*([0-9]{1,18}))?", text)):
        raise InputError(f"The {name} must be a number or a range like 10-40, not {text[:40]!r}")
    ends = sorted([int(span[1]), int(span[2] or span[1])])
    return Filter(name.upper(), *ends)


def shape(options: Options, name: str) -> np.ndarray | None:
    """(k, 2) corners of the lasso or the path, if there is one."""
    if name not in options:
        return None
    try:
        corners = np.array(options[name].split(","), float).reshape(-1, 2)
    except ValueError:
        corners = np.empty((0, 2))
    if not (2 <= len(corners) <= MAX_CORNERS and np.isfinite(corners).all()):
        raise InputError(f"The {name} must be from 2 to {MAX_CORNERS} pairs x,y: draw it again")
    return corners


def shape_text(corners: np.ndarray) -> str:
    """A drawn shape as an option, exact to a ten-thousandth of its size."""
    corners = simplify(corners, MAX_CORNERS)
    size = max(np.ptp(corners, axis=0).min(), 1e-9)
    digits = max(0, 4 - math.floor(math.log10(size)))
    return ",".join(f"{value:.{digits}f}" for value in corners.ravel())
